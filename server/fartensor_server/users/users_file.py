"""The file of `--users`. `docs/operations.md` specifies it."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock

from fartensor_protos.errors import FormatError, about, quote
from fartensor_protos.names import user_name
from fartensor_protos.sizes import parse_size
from fartensor_server.users import private_files

VERSION = 1

_MAX_BYTES = 16 << 20
_DIGEST = re.compile("sha256:[0-9a-f]{64}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{6})?Z)?")


class User(NamedTuple):
    tokens: tuple[str, ...] = ()
    """Their digests."""
    memory: int | None = None
    """On each device."""
    disk: int | None = None
    admin: bool = False
    added: str = ""
    """When, in UTC, as text that sorts. It tells this user from other holders of the name."""
    earlier_data: Literal["keep", "delete"] | None = None
    """What the admin has said of the tensors and shares of those others."""

    def keeps(self, added: str) -> bool:
        """Whether this user gets the data of the holder who was added then."""
        return added == self.added or self.earlier_data == "keep"

    def deletes(self, added: str) -> bool:
        """The order stands for good, so an old copy of the file must not reach later holders."""
        return added < self.added and self.earlier_data == "delete"


class Roll(NamedTuple):
    """What the file holds."""

    users: dict[str, User]
    revoked: dict[str, User]
    """They have no tokens. They are there so that their names are not given again unawares."""


def digest(token: str) -> str:
    """A token is 192 random bits, so a salt or a slow hash would add nothing."""
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read(path: Path, *, may_be_empty: bool = True) -> Roll:
    """Raises `FormatError` for a file that is missing, too."""
    with about(f"cannot read users from {str(path)!r}"):
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise ValueError(f"it is longer than {_MAX_BYTES} bytes")
            if not (data.strip() or may_be_empty):
                raise ValueError("it is empty")
            document = json.loads(data) if data.strip() else {"version": VERSION, "users": {}}
        except (OSError, ValueError, RecursionError) as error:
            raise FormatError(getattr(error, "strerror", None) or str(error)) from None
        match document:
            case {"version": version} if version != VERSION:
                raise FormatError(f"it is in format {quote(version)}; this release reads {VERSION}")
            case {"version": _, "users": dict(users)}:
                if isinstance(revoked := document.get("revoked", {}), dict):
                    return Roll(_users(users), _users(revoked))
        raise FormatError("it must be a JSON object with version and users")


@contextmanager
def editing(path: Path) -> Iterator[Roll]:
    """The users, to change. The file is then replaced at once, so a server never sees half."""
    path = path.resolve()
    with FileLock(path.with_name(f"{path.name}.lock")):
        roll = read(path) if path.exists() else Roll({}, {})
        yield roll
        document: dict[str, object] = {"version": VERSION}
        for part, users in roll._asdict().items():
            document[part] = {name: user._asdict() for name, user in sorted(users.items())}
        text = json.dumps(document, indent=2, ensure_ascii=False)
        with private_files.replacing(path, f"{text}\n".encode()) as draft:
            _keep_access(path, draft)


def _keep_access(old: Path, new: Path) -> None:
    """The server may run as another user than the one who edits the file."""
    with suppress(FileNotFoundError):
        status = old.stat()
        new.chmod(status.st_mode & 0o777)
        with suppress(PermissionError, AttributeError):
            os.chown(new, status.st_uid, status.st_gid)


def _users(entries: dict[str, Any]) -> dict[str, User]:
    return {user_name(name): _user(name, entry) for name, entry in entries.items()}


def _user(name: str, entry: Any) -> User:
    with about(quote(name)):
        if not isinstance(entry, dict) or entry.keys() - User._fields:
            raise FormatError(f"a user is an object with some of {', '.join(User._fields)}")
        tokens, admin = entry.get("tokens", []), entry.get("admin", False)
        if not isinstance(tokens, list) or not all(_DIGEST.fullmatch(str(x)) for x in tokens):
            raise FormatError("tokens must list digests, as `fartensor token add` writes them")
        if not isinstance(admin, bool):
            raise FormatError("admin must be true or false")
        added, earlier_data = entry.get("added", ""), entry.get("earlier_data")
        if not (isinstance(added, str) and _TIME.fullmatch(added)):
            raise FormatError("added must be a time in UTC, such as 2030-01-31T12:00:00Z")
        if earlier_data not in (None, "keep", "delete"):
            raise FormatError('earlier_data must be "keep", "delete" or null')
        sizes = [entry.get(quota) for quota in ("memory", "disk")]
        memory, disk = (None if size is None else parse_size(str(size)) for size in sizes)
        return User(tuple(tokens), memory, disk, admin, added, earlier_data)
