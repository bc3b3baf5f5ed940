"""Takes the streams of clients on this machine, to which `Open` has offered a Unix socket."""

import hmac
import secrets
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from fartensor_protos import errors, local
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.doors.grpc.streams import Streams
from fartensor_server.sessions.registry import Sessions
from fartensor_server.sessions.session import Session
from fartensor_server.users import access_log

_MOST_STRANGERS = 64
"""Connections that have yet to show a key. They have no thread, and the oldest makes way."""
_LONGEST_KEY = 256
_RETRY_SECONDS = 0.1


class LocalSocket:
    """It offers nothing until `start`, nor where there are no abstract sockets."""

    def __init__(self, sessions: Sessions, streams: Streams) -> None:
        self._sessions, self._streams = sessions, streams
        self._name, self._secret = secrets.token_hex(16), secrets.token_bytes(32)
        self._place = b""
        self._strangers: dict[int, socket.socket] = {}
        self._hang_ups: dict[int, Callable[[], None]] = {}

    def start(self, port: int) -> None:
        if not (place := local.place(port)):
            return
        with suppress(OSError):  # A sandbox may forbid it.
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(local.address(self._name))
            listener.listen()
            self._events, self._place = select.epoll(), place
            self._events.register(listener, select.EPOLLIN)
            threading.Thread(target=self._watch, args=(listener,), daemon=True).start()

    def offer(self, place: bytes, session: Session) -> pb.OpenReply.Local | None:
        if not place or place != self._place:
            return None
        key = self._key_to(session.id.encode())
        return pb.OpenReply.Local(name=self._name, key=key, answer=self._signed(key))

    def _signed(self, data: bytes) -> bytes:
        return hmac.digest(self._secret, data, "sha256")

    def _key_to(self, session_id: bytes) -> bytes:
        return self._signed(session_id) + session_id

    def _watch(self, listener: socket.socket) -> None:
        """A stream's own thread may be in a kernel when its client goes, so this one looks out."""
        while True:
            for descriptor, _ in self._events.poll(maxevents=1):
                if descriptor == listener.fileno():
                    self._accept(listener)
                elif stranger := self._strangers.pop(descriptor, None):
                    self._admit(stranger)
                elif hang_up := self._hang_ups.get(descriptor):
                    hang_up()

    def _accept(self, listener: socket.socket) -> None:
        if len(self._strangers) >= _MOST_STRANGERS:
            self._strangers.pop(next(iter(self._strangers))).close()
        try:
            connection, _ = listener.accept()
        except OSError:  # There are no descriptors left.
            time.sleep(_RETRY_SECONDS)
            return
        self._strangers[connection.fileno()] = connection
        self._events.register(connection, select.EPOLLIN)

    def _admit(self, connection: socket.socket) -> None:
        with suppress(OSError, RuntimeError):  # It has gone, or there are no threads left.
            key = connection.recv(_LONGEST_KEY, socket.MSG_DONTWAIT)
            session_id = key[local.PROOF_BYTES :]
            if hmac.compare_digest(key, self._key_to(session_id)):
                self._events.unregister(connection)
                given = connection, session_id.decode(), self._signed(key)
                threading.Thread(None, self._serve, "fartensor-local", given, daemon=True).start()
                return
        connection.close()

    def _serve(self, connection: socket.socket, session_id: str, answer: bytes) -> None:
        """Any error only ends the stream. The client then hears the reason from `Open`."""
        with connection, suppress(OSError, errors.Error):
            if (session := self._sessions.get(session_id)) is None:
                return
            began, outcome = time.monotonic(), "OK"
            try:
                with self._streams.counting(session.owner):
                    self._run(connection, session, answer)
            except errors.Error as error:
                outcome = type(error).__name__
            finally:
                caller, seconds = (session.peer, session.credential), time.monotonic() - began
                access_log.note(
                    "grpc", *caller, method="Run", status=outcome, seconds=round(seconds, 3)
                )

    def _run(self, connection: socket.socket, session: Session, answer: bytes) -> None:
        ended, ending = threading.Event(), threading.Lock()

        def end() -> None:
            with ending:  # Once it has ended, its descriptor may become another's.
                if not ended.is_set():
                    ended.set()
                    connection.shutdown(socket.SHUT_RDWR)

        def hang_up() -> None:
            end()
            self._sessions.detach(session, end)

        self._sessions.attach(session.id, session.credential, end)
        self._hang_ups[connection.fileno()] = hang_up
        try:
            self._events.register(connection, select.EPOLLRDHUP | select.EPOLLONESHOT)
            connection.sendall(answer, socket.MSG_NOSIGNAL)
            batches = _batches(connection, ended)
            with closing(
                self._streams.run(session, batches, lambda: not ended.is_set())
            ) as replies:
                for reply in replies:
                    local.send(connection, reply)
        finally:
            del self._hang_ups[connection.fileno()]
            hang_up()


def _batches(connection: socket.socket, ended: threading.Event) -> Iterator[bytes]:
    arrivals = local.watch(connection)
    while local.await_message(arrivals, None) and not ended.is_set():
        yield local.receive(connection)
