"""An HTTP proxy on loopback that keeps all that it is sent."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    """Whichever host it is asked for, it connects to `port` on loopback."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.port, self.seen, self.clients = port, bytearray(), []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def cut(self):
        while self.clients:
            with suppress(OSError):
                self.clients.pop().shutdown(socket.SHUT_RDWR)

    def __exit__(self, *exception):
        self.shutdown()
        self.cut()
        self.server_close()


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        proxy, client = self.server, self.connection
        proxy.clients.append(client)
        while (line := self.rfile.readline()).strip():
            proxy.seen += line
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.port)) as server:
            client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                proxy.seen += data
                (server if source is client else client).sendall(data)
