"""Listens for HTTP, with uvicorn on a thread of its own."""

import ssl
import threading
import time
from collections.abc import Sequence
from socket import IPPROTO_TCP, TCP_NODELAY

import uvicorn

from fartensor_server.doors.listening import Identify, listen
from fartensor_server.doors.rest.app import create_app
from fartensor_server.doors.rest.jobs.named_lists import NamedLists
from fartensor_server.sessions.registry import Sessions


class RestDoor:
    """Bound when made, answering after `start`."""

    def __init__(
        self,
        host: str,
        port: int,
        sessions: Sessions,
        tls: Identify | None,
        root_path: str,
        origins: Sequence[str],
    ) -> None:
        socket = listen(host, port, "--http-port")
        # Connections inherit this. asyncio would set it only on a socket of its own making, and
        # without it each small answer on a kept connection waits 40 ms for an acknowledgement.
        socket.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        self.port: int = socket.getsockname()[1]
        self.lists = NamedLists(sessions)
        config = uvicorn.Config(
            create_app(sessions, self.lists, origins),
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            root_path=root_path,
        )
        config.load()
        config.ssl = tls and _following(tls)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([socket],), name="fartensor-http", daemon=True
        )

    def start(self) -> None:
        self._thread.start()
        while not self._server.started:
            if not self._thread.is_alive():
                raise OSError("the HTTP server did not start")
            time.sleep(0.002)

    def stop(self, seconds: float) -> bool:
        """Gives whether every answer was finished in time."""
        self._server.should_exit = True
        self._thread.join(seconds)
        return not self._thread.is_alive()


def _following(identify: Identify) -> ssl.SSLContext:
    """A context that hands each connection, as it begins, to that of the present certificate."""

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = identify().context

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = choose  # It is called whether or not the client names a host.
    return context
