"""Payloads to and from the server, with at most a window of their data in this process."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from fartensor._core import transfer, uploads
from fartensor._core.session import Device, link_of
from fartensor._core.tensor import Tensor, handle_of
from fartensor._link import progress, traffic
from fartensor._link.ticket import Ticket
from fartensor._link.untold import raise_failure
from fartensor_formats.payload import Payload
from fartensor_protos.chunks import as_bytes, blocks
from fartensor_protos.limits import CHUNK_BYTES, FILE_WINDOW_BYTES
from fartensor_protos.v1 import service_pb2 as pb


def upload(payloads: Iterable[Payload], device: Device) -> list[Tensor]:
    """A tensor for each payload, once the server has them all; or an error, and none."""
    link = link_of(device)
    tensors = []
    unconfirmed: deque[tuple[Ticket, int]] = deque()
    in_flight = 0
    payloads = list(payloads)
    total = sum(payload.spec.nbytes for payload in payloads)
    with (
        progress.Meter("loading", total, lambda: link.bytes_sent),
        traffic.as_one("load", link),
        ExitStack() as undo,  # Or an error's traceback would keep them alive.
    ):
        for spec, chunks in payloads:
            tensor = uploads.blank(spec.shape, spec.dtype, device)
            undo.callback(tensor.free)
            tensors.append(tensor)
            # Each failure has a check behind it, so that none is left for a later `sync` to raise.
            unconfirmed.append((link.request(pb.Request(check=handle_of(tensor))), 0))
            offset = 0
            for chunk in chunks:
                link.put_data(handle_of(tensor), offset, chunk)
                unconfirmed.append((link.request(pb.Request(check=handle_of(tensor))), len(chunk)))
                offset += len(chunk)
                in_flight += len(chunk)
                while in_flight >= FILE_WINDOW_BYTES:
                    ticket, size = unconfirmed.popleft()
                    raise_failure(ticket.wait())
                    in_flight -= size
                progress.refresh()
        link.round_trips += 1
        for ticket, _ in unconfirmed:
            raise_failure(ticket.wait())
        undo.pop_all()
    return tensors


@contextmanager
def saving(values: Iterable[object]) -> Iterator[None]:
    """The block in which the tensors among `values` are downloaded to a file."""
    tensors = [x for x in values if isinstance(x, Tensor)]
    links = {link_of(x.device) for x in tensors}
    total = sum(x.nbytes for x in tensors)
    with (
        progress.Meter("saving", total, lambda: sum(link.bytes_received for link in links)),
        traffic.as_one("save", *links),
    ):
        yield


def download(tensor: Tensor) -> Iterator[memoryview]:
    """The tensor's bytes, asked for a block at a time, as the caller gets through them.

    One read of the whole would have to write the file in its sink. A slow disk would then stall
    the thread that receives for the whole session, and Ctrl-C could not stop the transfer.
    """
    if tensor.nbytes <= FILE_WINDOW_BYTES:
        yield as_bytes(transfer.to_host(tensor))
        progress.refresh()
        return
    transfer.check(tensor)  # If it failed, its shape may have too many blocks to list.
    link = link_of(tensor.device)
    asked: deque[tuple[Ticket, list[memoryview]]] = deque()
    for block in blocks(tensor.shape, CHUNK_BYTES // tensor.dtype.itemsize):
        pieces: list[memoryview] = []
        ticket = link.request(transfer.request_for(tensor[block]), pieces.append)
        asked.append((ticket, pieces))
        if len(asked) * CHUNK_BYTES >= FILE_WINDOW_BYTES:
            yield from _arrived(*asked.popleft())
    while asked:
        yield from _arrived(*asked.popleft())


def _arrived(ticket: Ticket, pieces: list[memoryview]) -> list[memoryview]:
    raise_failure(ticket.wait())
    progress.refresh()
    return pieces
