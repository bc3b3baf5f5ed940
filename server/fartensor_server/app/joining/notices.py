"""A running server's notice of how to reach it, for commands that cannot see its flags.

It lies in the user's state directory, and counts for as long as its server holds the lock beside
it. It holds no secret.
"""

import json  # orjson refuses a path that is not valid Unicode.
import logging
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from fartensor_server.store import places
from fartensor_server.users import private_files

_log = logging.getLogger(__name__)


class Pins(NamedTuple):
    """A certificate that the server made, as each kind of client recognises it."""

    url: str
    curl: str
    browser: str


class Notice(NamedTuple):
    hosts: list[str]
    """The likeliest first."""
    port: int
    http_port: int
    encrypted: bool
    pins: Pins | None
    token_digest: str | None
    """Of its single token, if it has one."""
    token_file: str | None
    users: str | None
    data_dir: str | None


@contextmanager
def posted(notice: Notice) -> Iterator[None]:
    """A server works without one, so a failure is only logged."""
    of_running_servers()  # It clears away what killed servers left.
    with ExitStack() as posting:
        try:
            folder = _folder()
            for each in (folder.parent, folder):
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = folder / f"{secrets.token_hex(8)}.json"
            posting.callback(_remove, path)
            posting.enter_context(_lock_of(path))
            private_files.write(path, json.dumps(notice._asdict()).encode())
        except OSError as error:
            _log.warning("`fartensor connect-info` will not find this server: %s", error)
        yield


def of_running_servers() -> list[Notice]:
    found = []
    with suppress(OSError):
        for path in _folder().glob("*.json"):
            # One that cannot be read has just been removed, or is another release's.
            with suppress(OSError, ValueError, TypeError):
                if _is_held(path):
                    notice = Notice(**json.loads(path.read_bytes()))
                    found.append(notice._replace(pins=notice.pins and Pins(*notice.pins)))
                else:
                    _remove(path)
    return sorted(found, key=lambda notice: notice.port)


def _folder() -> Path:
    return places.state_directory() / "running"


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=0)


def _is_held(path: Path) -> bool:
    try:
        with _lock_of(path):
            return False
    except Timeout:
        return True


def _remove(path: Path) -> None:
    for file in (path, path.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()
