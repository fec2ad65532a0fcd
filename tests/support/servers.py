"""Small real servers on loopback: HTTP, MLLP and SMTP."""

import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler

from aiosmtpd.controller import Controller

from tests.support.tools import free_port


@contextmanager
def _serving(handler, tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.received = True, []
        server.port, server.closing = server.server_address[1], threading.Event()
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(tls["certificate"], tls["key"])
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def web_server(answer, tls=None):
    """`answer` is given each POST's headers, and returns a status and a JSON body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = answer(self.headers)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    return _serving(Handler, tls)


def mllp_server(answers=(), tls=None):
    """Each of `answers` is a code, "stall", "drop", "noise" or "another id". Then comes AA."""
    answers = iter(answers)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            block = b""
            with suppress(OSError):
                while not block.endswith(b"\x1c\r") and (part := self.request.recv(65536)):
                    block += part
            if not block:
                return
            self.server.received.append(message := block[1:-2].decode())
            code, id = next(answers, "AA"), message.split("|")[9]
            code, id = ("AA", "1") if code == "another id" else (code, id)
            reply = f"MSH|^~\\&|RIS||||20270101||ACK|1|P|2.5.1\rMSA|{code}|{id}\r"
            if code == "stall":
                self.server.closing.wait()
            elif code != "drop":
                self.request.sendall(f"\x0b{code if code == 'noise' else reply}\x1c\r".encode())

    return _serving(Handler, tls)


@contextmanager
def mail_server():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    (inbox := Inbox()).port = free_port()
    controller = Controller(inbox, "127.0.0.1", inbox.port, server_hostname="localhost")
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()
