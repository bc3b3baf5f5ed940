"""Payloads to and from the server, with at most a window of their data in this process."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from fartensor import _creation, _dispatch, _progress, _traffic, _transfer
from fartensor._device import Device
from fartensor._session import raise_failure
from fartensor._tensor import Tensor
from fartensor._ticket import Ticket
from fartensor_formats.payload import Payload
from fartensor_protos.chunks import as_bytes, blocks
from fartensor_protos.limits import CHUNK_BYTES, FILE_WINDOW_BYTES
from fartensor_protos.v1 import service_pb2 as pb


def upload(payloads: Iterable[Payload], device: Device) -> list[Tensor]:
    """A tensor for each payload, once the server has them all; or an error, and none."""
    outbox = device.session._outbox
    tensors = []
    unconfirmed: deque[tuple[Ticket, int]] = deque()
    in_flight = 0
    payloads = list(payloads)
    total = sum(payload.spec.nbytes for payload in payloads)
    with (
        _progress.Meter("loading", total, lambda: device.session._transport.bytes_sent),
        _traffic.as_one("load", device.session),
        ExitStack() as undo,  # Or an error's traceback would keep them alive.
    ):
        for spec, chunks in payloads:
            tensor = _creation.zeros(spec.shape, spec.dtype, device=device)
            undo.callback(tensor.free)
            tensors.append(tensor)
            # Each failure has a check behind it, so that none is left for a later `sync` to raise.
            unconfirmed.append((outbox.request(pb.Request(check=tensor._handle)), 0))
            offset = 0
            for chunk in chunks:
                outbox.put_data(tensor._handle, offset, chunk)
                unconfirmed.append((outbox.request(pb.Request(check=tensor._handle)), len(chunk)))
                offset += len(chunk)
                in_flight += len(chunk)
                while in_flight >= FILE_WINDOW_BYTES:
                    ticket, size = unconfirmed.popleft()
                    raise_failure(ticket.wait())
                    in_flight -= size
                _progress.refresh()
        device.session._round_trips += 1
        for ticket, _ in unconfirmed:
            raise_failure(ticket.wait())
        undo.pop_all()
    return tensors


@contextmanager
def saving(values: Iterable[object]) -> Iterator[None]:
    """The block in which the tensors among `values` are downloaded to a file."""
    tensors = [x for x in values if isinstance(x, Tensor)]
    sessions = {x.device.session for x in tensors}
    total = sum(x.nbytes for x in tensors)
    with (
        _progress.Meter(
            "saving", total, lambda: sum(s._transport.bytes_received for s in sessions)
        ),
        _traffic.as_one("save", *sessions),
    ):
        yield


def download(tensor: Tensor) -> Iterator[memoryview]:
    """The tensor's bytes, asked for a block at a time, as the caller gets through them.

    One read of the whole would have to write the file in its sink. A slow disk would then stall
    the thread that receives for the whole session, and Ctrl-C could not stop the transfer.
    """
    if tensor.nbytes <= FILE_WINDOW_BYTES:
        yield as_bytes(_transfer.to_host(tensor))
        _progress.refresh()
        return
    _dispatch.check(tensor)  # If it failed, its shape may have too many blocks to list.
    outbox = tensor.device.session._outbox
    asked: deque[tuple[Ticket, list[memoryview]]] = deque()
    for block in blocks(tensor.shape, CHUNK_BYTES // tensor.dtype.itemsize):
        part = tensor[block]
        pieces: list[memoryview] = []
        ticket = outbox.request(pb.Request(read={"handle": part._handle}), pieces.append)
        asked.append((ticket, pieces))
        part.free()
        if len(asked) * CHUNK_BYTES >= FILE_WINDOW_BYTES:
            yield from _arrived(*asked.popleft())
    while asked:
        yield from _arrived(*asked.popleft())


def _arrived(ticket: Ticket, pieces: list[memoryview]) -> list[memoryview]:
    raise_failure(ticket.wait())
    _progress.refresh()
    return pieces
