"""The gRPC connection of one session, which is made anew whenever it is lost."""

from __future__ import annotations

import random
import socket
import threading
import time
from contextlib import closing, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from fartensor._link import nearby
from fartensor._link.endpoint import Endpoint
from fartensor._link.outbox import Outbox
from fartensor._link.rations import Rations
from fartensor_protos import codec, errors, limits, rpc
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import PROTOCOL, VERSION

if TYPE_CHECKING:
    import grpc  # Slow, so it is loaded only when a connection is made.

_OPEN_SECONDS, _LONGEST_OPEN_SECONDS = 6.0, 3600.0
_BRIEF_SECONDS = 2.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1.0
# After giving up, it still tries this often, so that an idle session outlasts a long outage.
_IDLE_RETRY_SECONDS = 20.0
# So many streams in a row may be lost with no progress, however little patience there is.
_FRUITLESS = 2
_PROBED_AFTER = 0.4  # Of the silence that is allowed.


class Transport(Outbox):
    """Opens a session, then carries the batches out and the replies back."""

    def __init__(self, endpoint: Endpoint, reconnect: float) -> None:
        super().__init__()
        self.url = str(endpoint.address)
        self._endpoint = endpoint
        self._patience = reconnect
        self._cancels = count(1)
        self._last_cancel = 0
        self._delivering = threading.Lock()
        self._has_proxy = self._is_rationed = False
        self._last_loss = ""
        # A server that takes the connection and does not answer is busy.
        seconds = min(max(reconnect, _OPEN_SECONDS), _LONGEST_OPEN_SECONDS)
        self._place = nearby.place_of(endpoint.address.port)
        self._channel, self.opened = self._open("", seconds)
        # Ctrl-C in a thread that is reading a stream breaks the stream, so no user's thread does.
        threading.Thread(target=self._run, name="fartensor-replies", daemon=True).start()

    def cancel(self) -> None:
        """Have the server drop all computation that has been queued so far.

        That takes a call of its own, since the stream would bring it behind that very work.
        """
        number = self._last_cancel = next(self._cancels)
        try:
            self._send_cancel(self._channel)
        finally:
            with suppress(errors.Error):
                self.request(pb.Request(end_cancel=number))
            self.tape.forget()

    def can_resume(self) -> bool:
        """Whether the server has the session, as far as one try can tell."""
        try:
            if not self.connected:
                self._open(self.opened.session, _OPEN_SECONDS)[0].close()
        except errors.Error:
            return False
        return True

    def close(self) -> None:
        """Have the server free the session. If it cannot be told, the lease will see to that."""
        with (
            suppress(errors.Error),
            self._channel if self.connected else self._endpoint.channel() as c,
        ):
            self._call(c, "Close", pb.CloseRequest(session=self.opened.session), _BRIEF_SECONDS)

    def _open(self, session: str, seconds: float) -> tuple[grpc.Channel, pb.OpenReply]:
        channel = self._endpoint.channel()
        hello = pb.OpenRequest(
            protocol=PROTOCOL, version=VERSION, session=session, place=self._place
        )
        try:
            return channel, codec.parse(pb.OpenReply, self._call(channel, "Open", hello, seconds))
        except BaseException:
            channel.close()
            raise

    def _send_cancel(self, channel: grpc.Channel) -> None:
        """If this fails, so has the connection, and the next one sends it again."""
        request = pb.CancelRequest(
            session=self.opened.session, number=self._last_cancel, requests=self.abandoned()
        )
        with suppress(errors.Error):
            self._call(channel, "Cancel", request, _BRIEF_SECONDS)

    def _call(
        self,
        channel: grpc.Channel,
        method: str,
        message: pb.OpenRequest | pb.CancelRequest | pb.CloseRequest,
        seconds: float,
    ) -> bytes:
        import grpc

        try:
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            call = channel.unary_unary(f"/{rpc.SERVICE}/{method}")
            reply, ended = call.with_call(
                message.SerializeToString(), seconds, self._endpoint.metadata
            )
            # Whatever relays HTTP/2 names itself, and gRPC's own server does not.
            self._has_proxy = any(key == "server" for key, _ in ended.initial_metadata())
            return reply
        except grpc.RpcError as error:
            raise self._endpoint.translate(error, seconds) from None
        except ValueError:
            raise errors.UnavailableError(f"the connection to {self.url} is closed") from None

    def _run(self) -> None:
        ended: errors.Error = errors.InternalError("the thread that receives replies has failed")
        try:
            reply, acknowledged, fruitless, progressed_at = self.opened, 0, 0, time.monotonic()
            while self.error is None:
                began, before = time.monotonic(), (acknowledged, self.bytes_received)
                try:
                    if self._has_proxy or not (connection := nearby.connect(reply)):
                        self._carry(acknowledged)
                    else:
                        self._carry_locally(connection, acknowledged)
                finally:
                    self.detach()
                    if self.error is None:  # Otherwise `close` has yet to use the channel.
                        self.connected = False
                        self._channel.close()
                # A connection that is lost as soon as it is made must not make this spin.
                pause = min((began - progressed_at) / 4, _LONGEST_PAUSE_SECONDS)
                time.sleep(max(began + max(pause, _FIRST_PAUSE_SECONDS) - time.monotonic(), 0))
                reply = self._reconnect()
                acknowledged = reply.acknowledged
                has_moved = (acknowledged, self.bytes_received) != before or reply.busy
                fruitless = (
                    0 if has_moved or self._backlog.is_settled(acknowledged) else fruitless + 1
                )
                if fruitless > _FRUITLESS and time.monotonic() - progressed_at > self._patience:
                    self._give_up_for_now(self._stall())
                    fruitless = 0
                if fruitless <= 1:
                    progressed_at = time.monotonic()
        except errors.Error as error:
            ended = error
        finally:
            self.end(ended)

    def _carry(self, acknowledged: int) -> None:
        """Returns when the connection is lost. If the server refuses the session, it raises."""
        import grpc

        live, sent_before = True, self.bytes_sent

        def received(wire: bytes) -> bytes:
            """As the deserializer, this saves the waiting thread one hand-over."""
            with self._delivering:
                if live:
                    self._deliver(wire)
            return b""

        try:
            run: grpc.StreamStreamMultiCallable[bytes, bytes]
            run = self._channel.stream_stream(f"/{rpc.SERVICE}/Run", self._sent, received)
            metadata = (*self._endpoint.metadata, (rpc.SESSION, self.opened.session))
            batches = self.batches(acknowledged)
            rations = Rations(batches)
            while True:
                for _ in run(iter(rations) if self._is_rationed else batches, metadata=metadata):
                    pass
                if not rations.is_spent:
                    break
        except grpc.RpcError as failure:
            self._last_loss = failure.details() or ""
            is_much = self.bytes_sent - sent_before > limits.PROXY_STREAM_BYTES
            self._is_rationed |= self._has_proxy and is_much
            error = self._endpoint.translate(failure)
            if not isinstance(error, errors.UnavailableError):
                raise error from None
        except ValueError:
            pass  # The channel was closed before the stream began.
        finally:
            with self._delivering:
                live = False

    def _carry_locally(self, connection: socket.socket, acknowledged: int) -> None:
        """Returns when the connection is lost."""
        make = partial(nearby.Courier, connection, deliver=self._deliver, note_sent=self._note_sent)
        patience, heard, since = _PROBED_AFTER * rpc.SILENCE_SECONDS, -1, 0.0
        try:
            with closing(self.send_by(make, acknowledged, patience / 4)) as ticks:
                for _ in ticks:
                    if heard != self.bytes_received or not self._tickets:
                        heard, since = self.bytes_received, time.monotonic()
                    elif time.monotonic() - since > patience:
                        self._probe(rpc.SILENCE_SECONDS - patience)
                        since = time.monotonic()
        except OSError as loss:
            self._last_loss = str(loss)

    def _probe(self, seconds: float) -> None:
        """A local socket does not show whether its server is at work, or has been suspended."""
        import grpc

        try:
            check: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            check = self._channel.unary_unary("/grpc.health.v1.Health/Check")
            check(b"", seconds)
        except (grpc.RpcError, ValueError) as error:
            raise ConnectionError("the server does not answer") from error

    def _stall(self) -> str:
        cause = (
            "the proxy in front of it probably limits the size or the time of a request too "
            "tightly (in nginx, client_max_body_size must be 1m at least, or 0)"
            if self._has_proxy
            else "a firewall, a VPN or a proxy on the way probably cuts long messages"
        )
        return (
            f"{self.url} answers, but for {self._patience:g} s every stream to it was cut before "
            f"anything got through ({self._last_loss}); {cause}; the next call will try again"
        )

    def _give_up_for_now(self, reason: str) -> bool:
        """Fail the calls that wait, and wait for another. Gives whether one came."""
        self.give_up(errors.UnavailableError(reason))
        return self.await_use(_IDLE_RETRY_SECONDS if self._patience else None)

    def _reconnect(self) -> pb.OpenReply:
        """Make a new channel, however long that takes."""
        deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE_SECONDS
        while self.error is None:
            seconds = min(max(deadline - time.monotonic(), _BRIEF_SECONDS), _OPEN_SECONDS)
            try:
                channel, reply = self._open(self.opened.session, seconds)
            except errors.UnavailableError as error:
                if time.monotonic() < deadline:
                    time.sleep(
                        min(pause * random.uniform(0.5, 1), deadline + 0.01 - time.monotonic())
                    )
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                    continue
                if self._give_up_for_now(
                    f"lost the connection to {self.url}, and {self._patience:g} s of trying "
                    f"did not bring it back; the next call will try again ({error})"
                ):
                    deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE_SECONDS
                continue
            self._channel, self.connected = channel, True
            self.reconnects += 1
            if self._last_cancel > reply.cancels_ended:
                self._send_cancel(channel)
            if self.error is not None:
                channel.close()
            return reply
        return pb.OpenReply()

    def _sent(self, wire: bytes) -> bytes:
        self.bytes_sent += len(wire)
        return wire

    def _note_sent(self, nbytes: int) -> None:
        self.bytes_sent += nbytes

    def _deliver(self, wire: bytes) -> None:
        self.bytes_received += len(wire)
        try:
            reply, data = codec.unframe(pb.Reply, wire)
            if not reply.request:
                raise errors.ProtocolError(f"a batch was refused: {reply.error.message}")
            self.deliver(reply, data)
        except errors.Error as error:
            self.end(error)
