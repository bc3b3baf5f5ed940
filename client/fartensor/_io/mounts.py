"""`Session.open` and `Session.listdir`: files that the server has, read where they lie."""

import json
import warnings
from typing import Any, NoReturn

from fartensor._core.connections import resolve_device
from fartensor._core.session import Session, link_of
from fartensor._core.tensor import Tensor, new_storage, new_tensor
from fartensor._io.remarks import remarks
from fartensor._io.sliced import SlicedArray
from fartensor._numpy.creation import DeviceLike
from fartensor_formats import csv
from fartensor_formats.parts import boxes
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError
from fartensor_protos.names import spec_in
from fartensor_protos.spec import Spec
from fartensor_protos.v1 import service_pb2 as pb


class MountedArray(SlicedArray):
    """An array in a file on the server, from `Session.open`. Indexing it gives a tensor."""

    __module__ = "fartensor"

    def __init__(self, session: Session, asked: pb.Request.Mounted, device: DeviceLike) -> None:
        place = resolve_device(device, session)
        reply = link_of(place).ask(pb.Request(open=asked))
        super().__init__(asked.path, spec_in(reply.stored[0]), place)
        self.report: dict[str, Any] = json.loads(reply.report)
        """For CSV: its `columns`, the rows `skipped`, and the count of cells `missing`."""
        self._asked = asked
        asked.expected.CopyFrom(reply.stored[0])

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ArgumentError("a mounted array is read by indexing it, as in x[:100] or x[...]")

    def _read(self, box: boxes.Box) -> Tensor:
        storage, request = new_storage(self.device), pb.Request(read_part=self._asked)
        request.read_part.handle, request.read_part.device = storage.handle, self.device.name
        request.read_part.box.extend(boxes.words_of(box))
        link_of(self.device).ask(request)
        return new_tensor(self.device, Spec(boxes.shape_of(box), self.dtype), storage, None)


def open_mounted(
    session: Session,
    path: str,
    key: str | None = None,
    *,
    device: DeviceLike = None,
    **options: Any,
) -> MountedArray:
    """An array in one of the server's mounts, such as "data/run.h5". No data is read yet.

    `key` picks a dataset, a tensor or a column. `options` are those of `load` for CSV.
    """
    if options.get("dtype") is not None:
        options["dtype"] = dtypes.name_of(dtypes.as_dtype(options["dtype"]))
    asked = pb.Request.Mounted(path=_text(path), key=key, options=json.dumps(options, default=str))
    array = MountedArray(session, asked, device)
    skipped = [csv.Skipped(**x) for x in array.report.get("skipped", ())]
    if said := remarks(skipped, "columns" in array.report):
        warnings.warn(f"open: {path}: skipped {said}", stacklevel=2)
    return array


def listdir(session: Session, path: str = "") -> list[str]:
    """The names in a folder of a mount, or with no path the mounts. Folders end with "/"."""
    return list(link_of(session).ask(pb.Request(listdir=_text(path))).entries)


def _text(path: str) -> str:
    return str(path).encode(errors="replace").decode()
