"""The gRPC connection of one session, and the one place where gRPC's errors become ours."""

import threading
from contextlib import suppress
from urllib.parse import urlsplit

import grpc

from fartensor._outbox import Outbox
from fartensor_protos import codec, errors, rpc
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import PROTOCOL, VERSION

_OPEN_SECONDS = 6.0
_CLOSE_SECONDS = 2.0


def parse_url(url: str) -> tuple[str, int]:
    """The host and port of `grpc://host:port`. The scheme and the port may be left out."""
    try:
        url = url.strip()
        parts = urlsplit(url if "://" in url else f"grpc://{url}")
        host, port = parts.hostname, parts.port
        if parts.username or parts.path.strip("/") or parts.query or not host:
            raise ValueError
    except (ValueError, AttributeError):
        raise errors.ArgumentError(
            f"connect: {errors.quote(url)} is not an address like 'grpc://host:{rpc.DEFAULT_PORT}'"
        ) from None
    if parts.scheme != "grpc":
        raise errors.ArgumentError(
            f"connect: {errors.quote(url)} must start with grpc://, as the first address on the "
            "server's ready line does"
        )
    return host, rpc.DEFAULT_PORT if port is None else port


class Transport:
    """Opens a session, then carries its outbox's batches out and the replies back."""

    def __init__(self, url: str, token: str | None, outbox: Outbox) -> None:
        host, port = parse_url(url)
        self.url = f"grpc://{rpc.join_address(host, port)}"
        self.bytes_sent = self.bytes_received = 0
        self._outbox = outbox
        self._metadata: tuple[tuple[str, str], ...] = (
            ((rpc.AUTHORIZATION, f"Bearer {rpc.clean_token(token)}"),) if token else ()
        )
        options = [
            *rpc.CHANNEL_OPTIONS,
            ("grpc.enable_http_proxy", int(not rpc.is_loopback(host))),
            ("grpc.use_local_subchannel_pool", 1),  # Share no connection, and no back-off.
            ("grpc.enable_retries", 0),  # They would keep a copy of what is sent.
        ]
        self._channel = grpc.insecure_channel(rpc.join_address(host, port), options)
        try:
            hello = pb.OpenRequest(protocol=PROTOCOL, version=VERSION)
            self.opened = codec.parse(pb.OpenReply, self._call("Open", hello, _OPEN_SECONDS))
        except BaseException as error:
            self._channel.close()
            if isinstance(error, grpc.RpcError):
                raise self._translate(error, "cannot reach a fartensor server at") from None
            raise
        # Ctrl-C in a thread that is reading a stream breaks the stream, so no user's thread does.
        threading.Thread(target=self._stream, name="fartensor-replies", daemon=True).start()

    def close(self) -> None:
        """Have the server free the session. If it cannot be told, the lease will see to that."""
        with suppress(grpc.RpcError):
            self._call("Close", pb.CloseRequest(session=self.opened.session), _CLOSE_SECONDS)
        self._channel.close()

    def _call(
        self, method: str, message: pb.OpenRequest | pb.CloseRequest, timeout: float
    ) -> bytes:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._channel.unary_unary(f"/{rpc.SERVICE}/{method}")
        return call(message.SerializeToString(), timeout=timeout, metadata=self._metadata)

    def _stream(self) -> None:
        ended: errors.Error = errors.UnavailableError(f"the server at {self.url} ended the session")
        try:
            run: grpc.StreamStreamMultiCallable[bytes, bytes]
            run = self._channel.stream_stream(f"/{rpc.SERVICE}/Run", self._sent, self._received)
            metadata = (*self._metadata, (rpc.SESSION, self.opened.session))
            for _ in run(self._outbox.batches(), metadata=metadata):
                pass
        except grpc.RpcError as error:
            ended = self._translate(error, "lost the connection to")
        except ValueError:
            pass  # The channel was closed before the stream began.
        finally:
            self._outbox.end(ended)

    def _sent(self, wire: bytes) -> bytes:
        self.bytes_sent += len(wire)
        return wire

    def _received(self, wire: bytes) -> bytes:
        """Deliver a reply. As the deserializer, this saves the waiting thread one hand-over."""
        self.bytes_received += len(wire)
        try:
            reply, data = codec.unframe(pb.Reply, wire)
            if not reply.request:
                raise errors.ProtocolError(f"a batch was refused: {reply.error.message}")
            self._outbox.deliver(reply, data)
        except errors.Error as error:
            self._outbox.end(error)
        return b""

    def _translate(self, error: grpc.RpcError, trouble: str) -> errors.Error:
        details = error.details() or ""
        for item in error.trailing_metadata() or ():
            if item.key == rpc.ERROR_CLASS:
                kind = errors.error_class(str(item.value))
                hint = "; pass token= or set FARTENSOR_TOKEN" if kind is errors.AuthError else ""
                return kind(f"{self.url}: {details}{hint}")
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            details = f"no answer in {_OPEN_SECONDS:g} s"
        elif error.code() is grpc.StatusCode.UNIMPLEMENTED:
            details = (
                f"what answers there does not have {rpc.SERVICE} (this is fartensor {VERSION})"
            )
        return errors.UnavailableError(f"{trouble} {self.url}: {details}")
