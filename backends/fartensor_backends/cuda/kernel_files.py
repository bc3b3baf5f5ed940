"""Compiled kernels on disk, so that a restart does not compile them again.

A file is the SHA-256 of its binary, and then the binary. The least recently used are deleted.
"""

import hashlib
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from fartensor_protos.limits import MAX_KERNEL_FILE_BYTES

_DIGEST_BYTES = 32
# Other servers may share the folder, so it is measured again each time that this much is added.
_SLACK = MAX_KERNEL_FILE_BYTES // 16

_log = logging.getLogger(__name__)


class KernelFiles:
    """No trouble with the disk is an error: the kernel is only compiled again."""

    def __init__(self) -> None:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._folder = Path(caches, "fartensor", "kernels")
        self._added, self._has_warned = _SLACK, False

    def get(self, key: str) -> bytes | None:
        path, data = self._path(key), b""
        with suppress(OSError):
            data = path.read_bytes()
            os.utime(path)
        binary = data[_DIGEST_BYTES:]
        return binary if data[:_DIGEST_BYTES] == hashlib.sha256(binary).digest() else None

    def put(self, key: str, binary: bytes) -> None:
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._added += _DIGEST_BYTES + len(binary)
            if self._added > _SLACK:
                self._added = _DIGEST_BYTES + len(binary)
                self._prune()
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
                draft.write(hashlib.sha256(binary).digest() + binary)
            Path(draft.name).replace(self._path(key))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                _log.warning("compiled kernels cannot be kept in %s: %s", self._folder, error)

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    def _prune(self) -> None:
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        room = MAX_KERNEL_FILE_BYTES - _SLACK
        for _, nbytes, path in sorted(files, reverse=True):
            room -= nbytes
            if room < 0:
                path.unlink(missing_ok=True)
