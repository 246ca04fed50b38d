"""An HTTPS proxy on loopback, in front of a real API server, that can be made to misbehave.

It passes the Authorization header on, so its clients need a token and get that token's rights.
"""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer  # HTTPServer would look its own name up in DNS
from urllib.parse import parse_qsl, urlencode, urlsplit

PASSED_HEADERS = ("Accept", "Authorization", "Content-Type", "User-Agent")


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    connection: tuple  # the client's address
    status: int = None  # once it is answered

    @property
    def resource(self):
        return self.path.rpartition("/")[2]

    @property
    def is_watch(self):
        return "watch" in self.query

    @property
    def is_cluster_list(self):
        return self.method == "GET" and not self.is_watch and "/namespaces/" not in self.path


@dataclass
class Answer:
    status: int
    body: bytes
    headers: dict = field(default_factory=dict)


def status_object(code, message):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code,
            "message": message}


def refusal(code, message, **headers):
    """refusal(429, "slow down", Retry_After=1)"""
    return Answer(code, json.dumps(status_object(code, message)).encode(),
                  {name.replace("_", "-"): value for name, value in headers.items()})


def error_event(code, message):
    return json.dumps({"type": "ERROR", "object": status_object(code, message)}).encode() + b"\n"


def hang_up(connection):
    """Wakes whoever is blocked on it. SSLSocket's own shutdown() is not safe across threads."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def setup(self):
        self.request = self.server.tls.wrap_socket(
            self.request, server_side=True, do_handshake_on_connect=False)
        super().setup()
        self.muted = False
        self.watching = False
        self.sending = threading.Lock()
        self.upstream = self.server.connect_upstream()

    def handle(self):
        self.server.handlers.append(self)
        try:
            with contextlib.suppress(OSError, http.client.HTTPException):
                super().handle()
        finally:
            self.server.handlers.remove(self)
            self.upstream.close()
            hang_up(self.request)

    def serve(self):
        url = urlsplit(self.path)
        headers = {name: self.headers[name] for name in PASSED_HEADERS if name in self.headers}
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers,
                          self.client_address)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request)

        answer = self.server.rule(request)
        if answer is FaultProxy.SILENCE:
            self.rfile.read()
            self.close_connection = True
        elif answer:
            self.send_answer(request, answer)
        else:
            self.forward(request, body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def forward(self, request, body):
        self.upstream.request(
            request.method, f"{request.path}?{urlencode(request.query)}", body, request.headers)
        response = self.upstream.getresponse()
        if not request.is_watch or response.status != 200:
            answer = Answer(response.status, response.read())
            self.server.before_answer(request)
            self.send_answer(request, answer)
            return

        self.send_head(request, 200, {"Transfer-Encoding": "chunked"})
        self.watching = True
        for line in response:
            self.server.before_event(line)
            if not self.muted and not self.server.drop_events:
                self.send_chunk(line)
        self.watching = False
        self.send_chunk(b"")

    def send_head(self, request, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        request.status = status

    def send_answer(self, request, answer):
        self.send_head(request, answer.status,
                       {"Content-Length": len(answer.body), **answer.headers})
        self.wfile.write(answer.body)

    def send_chunk(self, data):
        with self.sending:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def cut(self):
        self.watching = False
        for connection in filter(None, (self.request, self.upstream.sock)):
            hang_up(connection)


class FaultProxy(ThreadingTCPServer):
    """A context manager. Tests set these:

    rule(request)           may change request.query, and returns an Answer, SILENCE or None to pass
    before_answer(request)  runs when the real server has answered, and so can delay the answer
    before_event(line)      the same, for each event of a watch
    drop_events             while true, no watch gets any
    """

    SILENCE = object()
    request_queue_size = 64
    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, api, pair, host="127.0.0.1"):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), Handler)
        self.port = self.server_address[1]
        self.requests = []
        self.handlers = []
        self._upstream = urlsplit(api.server).netloc
        self._upstream_tls = ssl.create_default_context(cafile=api.ca_file)
        self.heal()
        self.present(pair)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()

    def connect_upstream(self):
        return http.client.HTTPSConnection(self._upstream, context=self._upstream_tls)

    def heal(self):
        self.rule = self.before_answer = self.before_event = lambda _: None
        self.drop_events = False

    def present(self, pair):
        """The certificate for new connections."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pair.cert, pair.key)
        self.tls = tls

    def watches(self):
        return [handler for handler in list(self.handlers) if handler.watching]

    def mute_watches(self):
        """The open watches stay open and never hear anything again, as behind a dead route."""
        for handler in self.watches():
            handler.muted = True

    def inject(self, data):
        """Sends these bytes on every open watch."""
        for handler in self.watches():
            with contextlib.suppress(OSError):
                handler.send_chunk(data)

    def cut(self):
        """Breaks every connection."""
        for handler in list(self.handlers):
            handler.cut()
