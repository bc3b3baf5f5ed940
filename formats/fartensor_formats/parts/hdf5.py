"""HDF5, through h5py. Whatever would make the library open another file is refused."""

from contextlib import ExitStack
from math import prod
from typing import IO, Any

from fartensor_formats.parts.boxes import as_slices
from fartensor_formats.parts.sources import Named, Source, library
from fartensor_formats.reader import checked_spec
from fartensor_protos.dtypes import as_dtype
from fartensor_protos.errors import FormatError, LimitError
from fartensor_protos.limits import MAX_FOLDER_ENTRIES

_MOST_LINKS = 16


def read(stream: IO[bytes], opened: ExitStack) -> Named:
    h5py = library("h5py", "HDF5")
    file = opened.enter_context(h5py.File(stream, "r", rdcc_nbytes=0))

    def names() -> list[str]:
        found = []

        def visit(name: str, item: Any) -> None:  # It follows only hard links.
            is_array = isinstance(item, h5py.Dataset) and item.shape is not None
            if is_array and item.dtype.kind in "biufc":
                found.append(name)
            if len(found) > MAX_FOLDER_ENTRIES:
                raise LimitError(f"it has more than {MAX_FOLDER_ENTRIES} datasets; give a key")

        file.visititems(visit)
        return found

    def find(key: str) -> Source | None:
        item, parts, followed = file, key.split("/"), 0
        while parts:  # Link by link, since a soft one may lead through an external one.
            if (part := parts.pop(0)) in ("", "."):
                continue
            link = item.get(part, getlink=True) if isinstance(item, h5py.Group) else None
            if link is None:
                return None
            if isinstance(link, h5py.HardLink):
                item = item[part]
            elif not isinstance(link, h5py.SoftLink):
                raise FormatError("it is an external link, which is not followed")
            elif (followed := followed + 1) > _MOST_LINKS:
                raise FormatError(f"it is more than {_MOST_LINKS} links away")
            else:
                item, parts = file if link.path[:1] == "/" else item, link.path.split("/") + parts
        return _source(item) if isinstance(item, h5py.Dataset) else None

    return Named(names, find)


def _source(dataset: Any) -> Source:
    if dataset.is_virtual or dataset.external:
        raise FormatError("its data is in other files, which are not followed")
    spec, chunk = checked_spec(dataset.shape, as_dtype(dataset.dtype)), dataset.chunks or ()
    overhead = 2 * prod(chunk) * spec.dtype.itemsize
    return Source(spec, lambda box: dataset[as_slices(box)], chunk, overhead)
