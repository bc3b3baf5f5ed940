"""The file of `--users`. `docs/operations.md` specifies it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError

from fartensor_formats import text
from fartensor_protos.errors import FormatError, NotFoundError, quote
from fartensor_protos.limits import MAX_TOKEN_LABEL_LENGTH
from fartensor_protos.names import user_name
from fartensor_protos.sizes import parse_size
from fartensor_server.users import private_files
from fartensor_server.users.token_file import Scope

_MAX_BYTES = 16 << 20
_SECRET = re.compile("[0-9a-fA-F]{32,}")


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(value: object) -> object:
        if not re.fullmatch(pattern, str(value)):
            raise ValueError(f"it must be {what}")
        return value

    return AfterValidator(check)


_Name = Annotated[str, AfterValidator(user_name)]
_Size = Annotated[int, BeforeValidator(lambda size: parse_size(str(size)))]
_Digest = Annotated[str, _matching("sha256:[0-9a-f]{64}", "a digest, as `token add` writes it")]
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{6})?Z"
_A_TIME = "a time in UTC, such as 2030-01-31T12:00:00Z"


def _real_time(text: str) -> str:
    datetime.fromisoformat(text)
    return text


def checked_label(label: str) -> str:
    if len(label) > MAX_TOKEN_LABEL_LENGTH or not label.isprintable():
        raise ValueError(f"a label is at most {MAX_TOKEN_LABEL_LENGTH} printable characters")
    return label


_Time = Annotated[str, _matching(_TIME, _A_TIME), AfterValidator(_real_time)]


class Token(BaseModel, strict=True, extra="forbid", frozen=True):
    digest: _Digest
    label: Annotated[str, AfterValidator(checked_label)] = ""
    created: _Time | None = None
    expires: _Time | None = None
    scope: Annotated[Scope, BeforeValidator(Scope)] = Scope.full

    @property
    def id(self) -> str:
        """It comes from the digest, so a token that was written with nothing else has one too."""
        return self.digest.removeprefix("sha256:")[:8]

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and datetime.fromisoformat(self.expires) <= datetime.now(
            UTC
        )


def _in_full(token: object) -> object:
    return {"digest": token} if isinstance(token, str) else token


class User(BaseModel, strict=True, extra="forbid"):
    tokens: tuple[Annotated[Token, BeforeValidator(_in_full)], ...] = ()
    memory: _Size | None = None
    """On each device."""
    disk: _Size | None = None
    admin: bool = False
    added: Annotated[str, _matching(f"({_TIME})?", _A_TIME)] = ""
    """It sorts as text, and tells this user from other holders of the name."""
    earlier_data: Literal["keep", "delete"] | None = None
    """What the admin has said of the tensors and shares of those others."""

    def keeps(self, added: str) -> bool:
        """Whether this user gets the data of the holder who was added then."""
        return added == self.added or self.earlier_data == "keep"

    def deletes(self, added: str) -> bool:
        """The order stands for good, so an old copy of the file must not reach later holders."""
        return added < self.added and self.earlier_data == "delete"


class Roll(BaseModel, defer_build=True):
    """What the file holds."""

    version: Annotated[int, _matching("1", "1, the only format that this release reads")]
    users: dict[_Name, User]
    revoked: dict[_Name, User] = {}
    """They have no tokens. They are there so that their names are not given again unawares."""

    def user(self, name: str) -> User:
        if name not in self.users:
            raise NotFoundError(f"there is no user {quote(name)}; there are {quote([*self.users])}")
        return self.users[name]

    def revoke(self, name: str) -> None:
        user = self.user(name)
        self.revoked[name] = User(added=user.added, earlier_data=user.earlier_data)
        del self.users[name]

    def revoke_token(self, name: str, token_id: str) -> None:
        user = self.user(name)
        ids = [token.id for token in user.tokens]
        if token_id not in ids:
            given = _SECRET.sub("...", token_id)  # It may be the token itself.
            known = ", ".join(ids) or "none"
            raise NotFoundError(f"{name} has no token with the id {quote(given)}, but {known}")
        user.tokens = tuple(token for token in user.tokens if token.id != token_id)


def read(path: Path, *, may_be_empty: bool = True) -> Roll:
    """Raises `FormatError` for a file that is missing, too."""
    try:
        data = private_files.read(path, _MAX_BYTES)
        if not data.strip():
            if may_be_empty:
                return Roll(version=1, users={})
            raise ValueError("it is empty")
        # Only UTF-16 and UTF-32 have zeros. A guess at anything else could change a name.
        document = text.decode(data) if 0 in data else data.decode("utf-8-sig")
        return Roll.model_validate_json(document, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{quote(step)}]" for step in fault["loc"] if step != "[key]")
        reason = f"{place}: " * bool(place) + fault["msg"].removeprefix("Value error, ")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise FormatError(f"cannot read users from {str(path)!r}: {_SECRET.sub('...', reason)}")


@contextmanager
def editing(path: Path) -> Iterator[Roll]:
    """The users, to change. The file is then replaced at once, so a server never sees half."""
    path = path.resolve()
    with FileLock(path.with_name(f"{path.name}.lock")):
        roll = read(path) if path.exists() else Roll(version=1, users={})
        yield roll
        roll.users, roll.revoked = (dict(sorted(x.items())) for x in (roll.users, roll.revoked))
        document = f"{roll.model_dump_json(indent=2)}\n".encode()
        with private_files.replacing(path, document) as draft, suppress(FileNotFoundError):
            status = path.stat()  # The server may run as another user than the editor.
            draft.chmod(status.st_mode & 0o777)
            with suppress(PermissionError, AttributeError):
                os.chown(draft, status.st_uid, status.st_gid)
