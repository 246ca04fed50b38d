"""Servers to download from, which misbehave on request, and a proxy."""

import contextlib
import http.server
import select
import socket
import socketserver
import ssl
import threading
import time
from collections import namedtuple
from urllib.parse import urlsplit

from support.waiting import DEADLINE_SECONDS

Request = namedtuple("Request", "method target headers time")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(
            Request(self.command, self.path, self.headers, time.monotonic()))
        route = self.server.routes.get(urlsplit(self.path).path, status(404))
        with contextlib.suppress(OSError):
            route(self)

    def do_CONNECT(self):
        self.server.requests.append(
            Request(self.command, self.path, self.headers, time.monotonic()))
        port = self.server.tunnels.get(self.path)
        self.begin(200 if port else 403)
        if port:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
                _relay(self.connection, far)

    def begin(self, code, **headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def log_message(self, *_):
        pass


def _relay(near, far):
    while ready := select.select([near, far], [], [], DEADLINE_SECONDS)[0]:
        data = ready[0].recv(65536)
        if not data:
            return
        (far if ready[0] is near else near).sendall(data)


def whole(data, **headers):
    def route(handler):
        handler.begin(200, Content_Length=len(data), **headers)
        handler.wfile.write(data)

    return route


def unsized(data):
    def route(handler):
        handler.begin(200)
        handler.wfile.write(data)

    return route


def cut_short(data):
    def route(handler):
        handler.begin(200, Content_Length=len(data))
        handler.wfile.write(data[:len(data) // 2])

    return route


def dripping(data):
    """Is never silent for long, and never ends in any useful time."""
    def route(handler):
        handler.begin(200, Content_Length=len(data))
        for offset in range(len(data)):
            handler.wfile.write(data[offset:offset + 1])
            if handler.server.closing.wait(0.1):
                return

    return route


def status(code, **headers):
    def route(handler):
        handler.begin(code, **headers)
        handler.wfile.write(b"<html>a page for people</html>")

    return route


def redirect(location):
    return status(302, Location=location)


def guarded(authorization, route):
    def check(handler):
        (route if handler.headers["Authorization"] == authorization else status(401))(handler)

    return check


def by_accept(routes, otherwise):
    """Chooses the route by the request's Accept header."""
    return lambda handler: routes.get(handler.headers["Accept"], otherwise)(handler)


class Paused:
    """A route that sends half, and the rest after resume()."""

    def __init__(self, data):
        self._data = data
        self._resumed = threading.Event()
        self.resume = self._resumed.set

    def __call__(self, handler):
        half = len(self._data) // 2
        handler.begin(200, Content_Length=len(self._data))
        handler.wfile.write(self._data[:half])
        while not self._resumed.wait(0.02):
            if handler.server.closing.is_set():
                return
        handler.wfile.write(self._data[half:])


class FileServer(http.server.ThreadingHTTPServer):
    """A context manager. With a certificate pair it speaks HTTPS.

    As a proxy, it answers GET from its own routes, and CONNECT for the targets in `tunnels`.
    """

    def __init__(self, pair=None, host=None, listen="127.0.0.1"):
        super().__init__((listen, 0), Handler)
        host = host or listen
        self.routes = {}
        self.tunnels = {}  # "host:port" to a loopback port
        self.requests = []
        self.closing = threading.Event()
        self.address = f"{host}:{self.server_port}"
        self.origin = f"{'https' if pair else 'http'}://{self.address}"
        # Its key in the Secret of credentials.
        self.key = f"{'' if pair else 'http_'}{host}_{self.server_port}"
        if pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pair.cert, pair.key)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self):
        """Without HTTPServer's look-up of our name, which can take long."""
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that refuses our certificate is what some tests are about."""

    def serve(self, path, route):
        """`route` may be bytes. Returns the URL."""
        self.routes[path] = whole(route) if isinstance(route, bytes) else route
        return self.origin + path

    def hits(self, path):
        return [request for request in self.requests if urlsplit(request.target).path == path]
