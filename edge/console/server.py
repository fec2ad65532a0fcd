"""Runs the console in a thread of the node."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from edge.console import accounts, labelling, pages, validation, viewer
from edge.service.node import Node


def build_app(node: Node) -> FastAPI:
    app = pages.base_app(node)
    app.state.failures = accounts.Failures()
    for module in (accounts, labelling, validation, viewer):
        app.include_router(module.router)
    return app


@contextmanager
def console(node: Node) -> Iterator[str]:
    """Yields its address."""
    settings = node.settings.console
    config = uvicorn.Config(
        build_app(node),
        log_config=None,
        access_log=False,  # a search puts a patient's name in the URL
        proxy_headers=False,
        server_header=False,
        limit_concurrency=128,
        timeout_graceful_shutdown=2,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.key,
    )
    config.load()
    server, six = uvicorn.Server(config), ":" in settings.host
    family = socket.AF_INET6 if six else socket.AF_INET
    with socket.create_server((settings.host, settings.port), family=family) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = f"[{settings.host}]" if six else settings.host, listening.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            yield f"http{'s' * config.is_ssl}://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join(5)
