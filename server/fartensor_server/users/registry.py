"""The users of a running server: one who has its token, or those of a file. Either may change."""

import hmac
import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from fartensor_protos.errors import AuthError, Error
from fartensor_server.users import private_files, users_file
from fartensor_server.users.token_file import Scope, digest, read_token
from fartensor_server.users.users_file import Roll, Token, User

OWNER = "owner"
"""The one user of a server that has a single token, or none."""

_RECHECK_SECONDS = 0.01

_log = logging.getLogger(__name__)


class Credential(NamedTuple):
    """A token that was accepted, as its digest."""

    user: str
    digest: str | None = None
    scope: Scope = Scope.full
    id: str | None = None
    """A single token has none. It may be weak, so no part of its digest is shown."""

    def require(self, scope: Scope) -> None:
        """Raise unless the token is good for that."""
        if self.scope not in (scope, Scope.full):
            good_for = "read-only" if self.scope is Scope.read else "for /metrics only"
            raise AuthError(f"the token is {good_for}")


class Users:
    """Checks bearer tokens for both doors. With no token and no file, it lets everyone in."""

    def __init__(
        self, token: str | None = None, file: Path | None = None, token_file: Path | None = None
    ) -> None:
        self.several = file is not None
        self.open_to_all = not (token or file or token_file)
        self.on_change: Callable[[], object] = lambda: None
        self.on_leave: Callable[[str], object] = lambda name: None
        """Called before anyone else can have the name. It must not wait, or ask for the users."""
        self.file = file
        self._followed = file or token_file
        self._lock = threading.Lock()
        self._checked_at = 0.0
        self._stamp = self._followed and private_files.stamp(self._followed)
        token = read_token(token_file) if token_file else token
        self.token_digest = None if token is None else digest(token)
        """That of the single token, as it was at the start."""
        self._roll = users_file.read(file) if file else _owner_with(token)

    @property
    def roll(self) -> Roll:
        """As the file has it now. While that cannot be read, it stays as it was."""
        if self._followed and time.monotonic() - self._checked_at > _RECHECK_SECONDS:
            self._reload(self._followed)
        return self._roll

    @property
    def all(self) -> Mapping[str, User]:
        return self.roll.users

    def authenticate(self, authorization: str | None) -> Credential:
        """Whom the value of an Authorization header stands for."""
        if self.open_to_all:
            return Credential(OWNER)
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise AuthError("the server needs a token, and none was given")
        given = digest(secret.strip())
        # All are compared, so the time taken says nothing of which is near.
        matches = [
            (name, token)
            for name, user in self.all.items()
            for token in user.tokens
            if hmac.compare_digest(given, token.digest)
        ]
        if not matches:
            raise AuthError(f"the token is wrong{', or has been revoked' * self.several}")
        name, token = matches[0]
        if token.has_expired:
            raise AuthError(f"the token expired at {token.expires}")
        return Credential(name, given, token.scope, token.id if self.several else None)

    def objection(self, credential: Credential) -> AuthError | None:
        """Why a token that was accepted no longer is."""
        if not self._followed:
            return None
        for token in self.get(credential.user).tokens:
            if token.digest == credential.digest and token.scope is credential.scope:
                return AuthError("the token has expired") if token.has_expired else None
        return AuthError("the token has been revoked")

    def check_holder(self, name: str, added: str) -> None:
        """Raise unless the name still belongs to the user who was added then."""
        if (user := self.all.get(name)) is None or user.added != added:
            raise AuthError("the token has been revoked")

    def is_admin(self, name: str) -> bool:
        return self.get(name).admin

    def get(self, name: str) -> User:
        """One who does not exist has no token and no rights."""
        return self.all.get(name, _NOBODY)

    def _reload(self, file: Path) -> None:
        with self._lock:
            stamp, last = private_files.stamp(file), self._stamp
            self._stamp = stamp
            try:
                if stamp != last:
                    self._roll = self._read_again(file)
            except Error as error:
                kept = "the users as they were" if self.several else "the token as it was"
                _log.error("%s; keeping %s", error, kept)
            self._checked_at = time.monotonic()
        if stamp != last:
            self.on_change()

    def _read_again(self, file: Path) -> Roll:
        if not self.several:
            roll = _owner_with(read_token(file))
            _log.info("read the token from %s", file)
            return roll
        roll = users_file.read(file, may_be_empty=False)  # An editor may empty the file first.
        for name, user in self._roll.users.items():
            if name not in roll.users or roll.users[name].added != user.added:
                self.on_leave(name)
        _log.info("read %d user(s) from %s", len(roll.users), file)
        return roll


def _owner_with(token: str | None) -> Roll:
    tokens = (Token(digest=digest(token)),) if token else ()
    owner = User(tokens=tokens, admin=True, earlier_data="keep")
    return Roll.model_construct(version=1, users={OWNER: owner})


_NOBODY = User()
