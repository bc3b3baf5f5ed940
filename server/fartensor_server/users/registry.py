"""The users of a running server: one who has its token, or those of a file that may change."""

import hmac
import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from fartensor_protos.errors import AuthError, Error
from fartensor_server.users import users_file
from fartensor_server.users.token_file import digest
from fartensor_server.users.users_file import User

OWNER = "owner"
"""The one user of a server that has a single token, or none."""

_RECHECK_SECONDS = 0.01

_log = logging.getLogger(__name__)


class Credential(NamedTuple):
    """A token that was accepted, as its digest."""

    user: str
    digest: str | None = None


class Users:
    """Checks bearer tokens for both doors. With no token and no file, it lets everyone in."""

    def __init__(self, token: str | None = None, file: Path | None = None) -> None:
        self.several = file is not None
        self.open_to_all = token is None and file is None
        self.on_change: Callable[[], object] = lambda: None
        self.on_leave: Callable[[str], object] = lambda name: None
        """Called before anyone else can have the name. It must not wait, or ask for the users."""
        self.file = file
        self.token_digest = None if token is None else digest(token)
        self._lock = threading.Lock()
        self._checked_at = 0.0
        self._stamp = self._stamp_now()
        digests = (self.token_digest,) if self.token_digest else ()
        owner = User(tokens=digests, admin=True, earlier_data="keep")
        self._users = {OWNER: owner} if file is None else users_file.read(file).users

    @property
    def all(self) -> Mapping[str, User]:
        """As the file has them now. While it cannot be read, they stay as they were."""
        if self.file and time.monotonic() - self._checked_at > _RECHECK_SECONDS:
            self._reload(self.file)
        return self._users

    def authenticate(self, authorization: str | None) -> Credential:
        """Whom the value of an Authorization header stands for."""
        if self.open_to_all:
            return Credential(OWNER)
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise AuthError("the server needs a token, and none was given")
        given = digest(token.strip())
        # All are compared, so the time taken says nothing of which is near.
        matches = [
            Credential(name, known)
            for name, user in self.all.items()
            for known in user.tokens
            if hmac.compare_digest(given, known)
        ]
        if not matches:
            raise AuthError(f"the token is wrong{', or has been revoked' * self.several}")
        return matches[0]

    def is_valid(self, credential: Credential) -> bool:
        return not self.several or credential.digest in self.get(credential.user).tokens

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
            stamp, last = self._stamp_now(), self._stamp
            self._stamp = stamp
            try:
                if stamp != last:
                    # An editor that saves in place empties the file first.
                    users = users_file.read(file, may_be_empty=False).users
                    for name, user in self._users.items():
                        if name not in users or users[name].added != user.added:
                            self.on_leave(name)
                    self._users = users
                    _log.info("read %d user(s) from %s", len(self._users), file)
            except Error as error:
                _log.error("%s; keeping the users as they were", error)
            self._checked_at = time.monotonic()
        if stamp != last:
            self.on_change()

    def _stamp_now(self) -> object:
        try:
            status = self.file.stat() if self.file else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_ctime_ns)


_NOBODY = User()
