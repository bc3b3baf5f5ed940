"""From the server to the caller's memory, in chunks and with no second full copy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor._core import hooks, read_ahead
from fartensor._core.tensor import Tensor, Wishes, live, view_words
from fartensor._link import progress, traffic
from fartensor._link.untold import raise_failure
from fartensor_protos.chunks import put_bytes
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.limits import CHUNK_BYTES, MAX_SMALL_READ_BYTES
from fartensor_protos.v1 import service_pb2 as pb

_UNMETERED = nullcontext()


def to_host(tensor: Tensor, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """The tensor's values, in `out` or in a new array."""
    if out is not None:
        _check_out(out, tensor)
        if not out.flags.c_contiguous:
            np.copyto(out, to_host(tensor))
            return out
    elif tensor.size == 1 and (known := tensor._recall()):
        return np.ndarray(tensor.shape, tensor.dtype, known).copy()
    elif tensor.size > 1 and (values := read_ahead.values_of(tensor, _download)) is not None:
        return values
    return _download(tensor, out)


def _download(tensor: Tensor, out: NDArray[Any] | None = None) -> NDArray[Any]:
    link, download = tensor._device._link, _Download(tensor, out, peek=False)
    nbytes = tensor._spec.nbytes
    if 0 < nbytes <= MAX_SMALL_READ_BYTES:
        # A program that waits for a few elements is likely to want others, so the wait brings some.
        wishes = Wishes(link.tape)
        if wishes.words:
            download.request.read.wishes.extend(wishes.words)
        reply = link.ask(download.request, download.receive)
        if wishes.words:
            wishes.grant(reply.granted)
    else:
        with _metered([download], nbytes):
            link.ask(download.request, download.receive)
    return download.result()


def fetch(*tensors: Tensor) -> tuple[NDArray[Any], ...]:
    """The values of several tensors, in one round trip."""
    for x in tensors:
        if not isinstance(x, Tensor):
            raise ArgumentError(f"give each tensor as an argument, not a {type(x).__name__}")
        hooks.observer.check_readable(x)
    return _read_all(tensors, report=True)


def peek(*tensors: Tensor) -> tuple[NDArray[Any], ...]:
    """`fetch`, except that a failure which it raises does not count as reported."""
    return _read_all(tensors, report=False)


def _read_all(tensors: Sequence[Tensor], *, report: bool) -> tuple[NDArray[Any], ...]:
    # They only peek, so that the one failure which is raised is the only one to count as reported.
    downloads = [_Download(x, None, peek=True) for x in tensors]
    tickets = []
    try:
        for x, download in zip(tensors, downloads, strict=True):
            tickets.append(x._device._link.request(download.request, download.receive))
        links = {x._device._link for x in tensors}
        for link in links:
            link.round_trips += 1
        meter = _metered(downloads, sum([x.nbytes for x in tensors]))
        with meter, traffic.as_one("read", *links):
            for x, ticket in zip(tensors, tickets, strict=True):
                reply = ticket.wait()
                if report and reply.HasField("error"):
                    check(x)
                raise_failure(reply)
                progress.refresh()
    finally:
        for ticket in tickets:
            ticket.abandon()
    return tuple([download.result() for download in downloads])


def request_for(x: Tensor) -> pb.Request:
    request = pb.Request()
    request.read.handle = x._storage.handle  # Quicker than building it from keywords.
    request.read.view.extend(view_words(x))
    return request


def _metered(downloads: list[_Download], nbytes: int) -> AbstractContextManager[object]:
    if nbytes <= CHUNK_BYTES:  # It comes in one piece.
        return _UNMETERED
    return progress.Meter("downloading", nbytes, lambda: sum(x.received for x in downloads))


class _Download:
    """The request for a tensor's values, and the array that its replies fill."""

    def __init__(self, tensor: Tensor, out: NDArray[Any] | None, peek: bool) -> None:
        self._storage = live(tensor)._storage  # So that no other thread frees it meanwhile.
        self.request = request_for(tensor)
        self.request.read.peek = peek
        self._spec, self._array, self.received = tensor._spec, out, 0

    def receive(self, data: memoryview) -> None:
        if self._array is None and len(data) == self._spec.nbytes:
            self._array = np.ndarray(self._spec.shape, self._spec.dtype, data).copy()
        else:
            put_bytes(self.result(), self.received, data)
        self.received += len(data)

    def result(self) -> NDArray[Any]:
        if self._array is None:
            # Only now: if the tensor failed, its shape may be one that no machine could hold.
            self._array = np.empty(self._spec.shape, self._spec.dtype)
        return self._array


def _check_out(out: object, tensor: Tensor) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ArgumentError("out must be a writable NumPy array")
    if out.shape != tensor.shape:
        raise ShapeError(f"out has shape {out.shape}, but the tensor has {tensor.shape}")
    if out.dtype != tensor.dtype:
        raise DTypeError(f"out has dtype {out.dtype}, but the tensor has {tensor.dtype}")


def check(x: Tensor) -> None:
    """Wait until the server has come to `x`, and raise its failure, if it has one."""
    x._device._link.ask(pb.Request(check=x._storage.handle))
