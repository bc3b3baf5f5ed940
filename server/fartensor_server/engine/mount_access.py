"""From a mounted file straight to a session's storage."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields

import numpy as np
import orjson

from fartensor_formats import csv, gzipped
from fartensor_formats.detect import detect
from fartensor_formats.parts import boxes, contents
from fartensor_formats.parts.sources import Source
from fartensor_formats.parts.watched import Watched
from fartensor_formats.reader import Reader
from fartensor_protos.chunks import put_bytes
from fartensor_protos.errors import ArgumentError, CancelledError, FormatError, about, quote
from fartensor_protos.limits import MAX_CALL_BYTES
from fartensor_protos.names import Stored, spec_in
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.running.plans import check_dtypes
from fartensor_server.engine.state import State
from fartensor_server.memory.storage import Storage, View
from fartensor_server.store.mounts import Mounts, translating

_OPTIONS = {field.name for field in fields(csv.Options)}


class MountAccess:
    """Nothing stays open between requests, so each sees the file as it is then."""

    def __init__(self, state: State, mounts: Mounts) -> None:
        self._state, self._mounts, self._arenas = state, mounts, state.arenas

    def listdir(self, path: str) -> list[str]:
        with about(quote(path)):
            return self._mounts.listdir(self._state.user, path)

    def describe(self, asked: pb.Request.Mounted) -> tuple[Stored, dict[str, object]]:
        """With the report of the reader of CSV."""
        with self._opened(asked) as (source, report, _):
            return Stored(asked.path, source.spec, ""), report

    def read(self, asked: pb.Request.Mounted) -> None:
        """Make a new handle stand for a box of the file's array."""
        with self._opened(asked) as (source, _, hold):
            if source.spec != spec_in(asked.expected):
                raise FormatError("its shape or dtype has changed; open it again")
            box = boxes.from_words(asked.box, source.spec.shape)
            (spec, chunks), arena = source.payload(box), self._arenas[asked.device]
            check_dtypes(arena.device, (spec,))
            storage = Storage(spec, arena, buffer := arena.allocate(spec))
            try:
                hold(source.workspace(box))
                offset = 0
                for chunk in chunks:
                    self._check_cancelled()
                    arena.backend.copy_in(buffer.array, offset, chunk)
                    offset += len(chunk)
                self._state.handles.add(asked.handle, View(storage, spec))
            except BaseException:
                storage.drop_buffer()
                raise

    @contextmanager
    def _opened(
        self, asked: pb.Request.Mounted
    ) -> Iterator[tuple[Source, dict[str, object], Callable[[int], None]]]:
        """The array, any report, and the way to charge host memory until the block ends."""
        self._state.flush()  # It may need the memory that the window keeps.
        devices, key = self._arenas.devices, asked.key if asked.HasField("key") else None
        with about(quote(asked.path)), translating(), self._arenas, ExitStack() as opened:
            host = self._arenas["cpu" if "cpu" in devices else next(iter(devices))]

            def hold(nbytes: int) -> None:
                with about("decoding it"):
                    host.charge(nbytes)
                opened.callback(host.account.refund, nbytes)

            options, report = _options_in(asked.options), dict[str, object]()
            files, path = self._mounts.find(self._state.user, asked.path)
            found = contents.of_path(
                Watched(files, self._check_cancelled), path, opened, options.encoding
            )
            if isinstance(found, Reader):
                found, report = self._table(found, options, hold)
            elif options.dtype is not None or options != csv.Options():  # float64 equals None.
                raise ArgumentError("it is not CSV, so it takes no option but a key")
            yield contents.chosen(found, key, "key="), report, hold

    def _table(
        self, file: Reader, options: csv.Options, hold: Callable[[int], None]
    ) -> tuple[Source, dict[str, object]]:
        text = gzipped.inflated(file) if gzipped.is_gzipped(file) else file
        if (kind := detect(text, options.encoding)) != "csv":
            raise FormatError(f"it is {kind}{' in gzip' * (text is not file)}, which has no parts")
        table = csv.read(text, options, "{}={!r}".format, hold=hold)
        spec = table.payload.spec
        # The reader lets go of its own copy, which has been charged, as this one is filled.
        values, offset = np.empty(spec.shape, spec.dtype), 0
        for chunk in table.payload.chunks:
            put_bytes(values, offset, chunk)
            offset += len(chunk)
        return Source(spec, lambda box: values[boxes.as_slices(box)]), table.report()

    def _check_cancelled(self) -> None:
        if self._state.runner.cancelling:
            raise CancelledError("it was cancelled")


def _options_in(text: str) -> csv.Options:
    try:
        given = orjson.loads(text or "{}") if len(text) <= MAX_CALL_BYTES else None
    except orjson.JSONDecodeError:
        given = None
    if not isinstance(given, dict) or not _OPTIONS.issuperset(given):
        raise ArgumentError(f"the options for CSV are {', '.join(sorted(_OPTIONS))}")
    return csv.Options(**given)
