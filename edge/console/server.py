"""Runs the console in a thread of the node."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from edge.console import labelling, validation
from edge.console.pages import build_app
from edge.service.node import Node


@contextmanager
def console(node: Node) -> Iterator[str]:
    """Yields its address."""
    settings = node.settings.console
    app = build_app(node)
    app.include_router(labelling.router)
    app.include_router(validation.router)
    config = uvicorn.Config(
        app,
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
