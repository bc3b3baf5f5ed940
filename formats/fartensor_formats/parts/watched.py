"""Files whose reading can be stopped, however many reads a library makes in one call."""

import io
from collections.abc import Callable
from typing import IO, Any, cast

from fartensor_formats.parts.sources import Files


class Watched:
    """Calls `check`, which may raise, before each file is opened and before each read."""

    def __init__(self, files: Files, check: Callable[[], None]) -> None:
        self._files, self._check = files, check

    def open(self, path: str) -> IO[bytes]:
        self._check()
        return cast(IO[bytes], _Stream(self._files.open(path), self._check))

    def is_folder(self, path: str) -> bool:
        return self._files.is_folder(path)

    def listdir(self, path: str) -> list[str]:
        return self._files.listdir(path)

    def shard(self, index: str, name: str) -> str:
        return self._files.shard(index, name)


class _Stream(io.BufferedIOBase):
    def __init__(self, file: Any, check: Callable[[], None]) -> None:
        self._file, self._check = file, check

    def read(self, size: int | None = -1, /) -> bytes:
        self._check()
        return cast(bytes, self._file.read(size))

    def readinto(self, buffer: Any, /) -> int:
        self._check()
        return cast(int, self._file.readinto(buffer))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return cast(int, self._file.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()
