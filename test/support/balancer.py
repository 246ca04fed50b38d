"""A TCP balancer on loopback that follows /readyz, as a Service does."""

import contextlib
import http.client
import itertools
import socket
import socketserver
import threading

from support.fault_proxy import hang_up

PROBE_SECONDS = 0.1


def pump(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    hang_up(target)


def is_ready(health_port):
    probe = http.client.HTTPConnection("127.0.0.1", health_port)
    with contextlib.closing(probe), contextlib.suppress(OSError, http.client.HTTPException):
        probe.request("GET", "/readyz")
        return probe.getresponse().status == 200
    return False


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        ready = self.server.ready_ports
        if not ready:
            return
        port = ready[next(self.server.turns) % len(ready)]
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as backend:
            for connection in self.request, backend:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=pump, args=(backend, self.request), daemon=True)
            answers.start()
            pump(self.request, backend)
            answers.join()


class Balancer(socketserver.ThreadingTCPServer):
    """A context manager. Like a Service it learns late, never retries and keeps connections."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Relay)
        self.port = self.server_address[1]
        self.ready_ports = []
        self.turns = itertools.count()
        self._replicas = []
        self._closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=self._probe, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.shutdown()
        self.server_close()

    def add(self, replica):
        self._replicas.append(replica)

    def _probe(self):
        while not self._closed.wait(PROBE_SECONDS):
            self.ready_ports = [
                replica.port for replica in list(self._replicas)
                if replica.process.returncode is None and is_ready(replica.health_port)]
