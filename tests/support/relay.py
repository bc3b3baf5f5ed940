"""A TCP relay on loopback that fails as networks do."""

import socket
import threading
from contextlib import suppress


class Relay:
    """Forwards to a server's gRPC port. Each connection is cut after `budget()` bytes."""

    def __init__(self, server, budget=lambda: float("inf")):
        self.budget = budget
        self.cuts = 0
        self.refusing = False
        self.deaf = False
        """What the server sends is dropped."""
        self._port = server.port
        self._links = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"grpc://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.deaf = False
        while self._links:
            self._links.pop().close()

    def silence(self):
        """The connections stay open, and carry nothing more. New ones work."""
        for link in self._links:
            link.silent = True

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        _close(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                    continue
                link = _Link(client, socket.create_connection(("127.0.0.1", self._port)))
                link.left = self.budget()
                self._links = [*[x for x in self._links if not x.closed], link]
                for ends in ((link.client, link.server), (link.server, link.client)):
                    threading.Thread(target=self._pump, args=(link, *ends), daemon=True).start()

    def _pump(self, link, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if link.silent or (self.deaf and source is link.server):
                    continue
                allowed, link.left = link.left, link.left - len(data)
                sink.sendall(data[: max(min(allowed, len(data)), 0)])
                if allowed <= len(data):
                    self.cuts += allowed > 0
                    break
        if not link.silent:
            link.close()


class _Link:
    silent = closed = False

    def __init__(self, client, server):
        self.client, self.server = client, server

    def close(self):
        self.closed = True
        _close(self.client)
        _close(self.server)


def _close(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
