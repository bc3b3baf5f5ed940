"""Files that only their owner may read, and that nobody sees half written."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def read(path: Path, most: int) -> bytes:
    with path.open("rb") as file:
        if len(data := file.read(most + 1)) > most:
            raise OSError(f"it is longer than {most} bytes")
    return data


@contextmanager
def replacing(path: Path, data: bytes) -> Iterator[Path]:
    """A draft of mode 600 that holds `data`. It becomes `path` when the block ends."""
    descriptor, name = tempfile.mkstemp(".tmp", ".", path.parent)
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, data: bytes) -> None:
    with replacing(path, data):
        pass


def stamp(path: Path) -> object:
    """Something that changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
