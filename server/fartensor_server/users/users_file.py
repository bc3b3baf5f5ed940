"""The file of `--users`. `docs/operations.md` specifies it."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from fartensor_protos.errors import FormatError, about, quote
from fartensor_protos.names import user_name
from fartensor_protos.sizes import parse_size

VERSION = 1

_MAX_BYTES = 16 << 20
_DIGEST = re.compile("sha256:[0-9a-f]{64}")


class User(NamedTuple):
    tokens: tuple[str, ...] = ()
    """Their digests."""
    memory: int | None = None
    """On each device."""
    disk: int | None = None
    admin: bool = False


def digest(token: str) -> str:
    """A token is 192 random bits, so a salt or a slow hash would add nothing."""
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read(path: Path, *, may_be_empty: bool = True) -> dict[str, User]:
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
            case {"version": _, "users": dict(entries)}:
                return {user_name(name): _user(name, entry) for name, entry in entries.items()}
        raise FormatError("it must be a JSON object with version and users")


@contextmanager
def editing(path: Path) -> Iterator[dict[str, User]]:
    """The users, to change. The file is then replaced at once, so a server never sees half."""
    path = path.resolve()
    with FileLock(path.with_name(f"{path.name}.lock")):
        users = read(path) if path.exists() else {}
        yield users
        entries = {name: user._asdict() for name, user in sorted(users.items())}
        text = json.dumps({"version": VERSION, "users": entries}, indent=2, ensure_ascii=False)
        draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(f"{text}\n".encode())
                file.flush()
                os.fsync(file.fileno())
            _keep_access(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _keep_access(old: Path, new: Path) -> None:
    """The server may run as another user than the one who edits the file."""
    with suppress(FileNotFoundError):
        status = old.stat()
        new.chmod(status.st_mode & 0o777)
        with suppress(PermissionError, AttributeError):
            os.chown(new, status.st_uid, status.st_gid)


def _user(name: str, entry: Any) -> User:
    with about(quote(name)):
        if not isinstance(entry, dict) or entry.keys() - User._fields:
            raise FormatError(f"a user is an object with some of {', '.join(User._fields)}")
        tokens, admin = entry.get("tokens", []), entry.get("admin", False)
        if not isinstance(tokens, list) or not all(_DIGEST.fullmatch(str(x)) for x in tokens):
            raise FormatError("tokens must list digests, as `fartensor token add` writes them")
        if not isinstance(admin, bool):
            raise FormatError("admin must be true or false")
        sizes = [entry.get(quota) for quota in ("memory", "disk")]
        memory, disk = (None if size is None else parse_size(str(size)) for size in sizes)
        return User(tuple(tokens), memory, disk, admin)
