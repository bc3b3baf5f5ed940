"""What becomes of stored data when a user's name passes to someone else, or is revoked.

Each tensor and each share notes when its user was added. So the store can tell an earlier holder's
from the present one's, however the name changed hands, and whether or not a server was running.
"""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from fartensor_protos.errors import AuthError, DiskError
from fartensor_server.users.registry import Users
from fartensor_server.users.users_file import Roll

_log = logging.getLogger(__name__)


class Holding(NamedTuple):
    """A tensor of a user, or a share with one."""

    user: str
    added: str
    delete: Callable[[], None]


class Succession:
    """Carries out the admin's word on earlier holders' data. Until then, nobody gets it."""

    def __init__(
        self,
        users: Users,
        holdings: Callable[[], Iterable[Holding]],
        lock: AbstractContextManager[object],
    ) -> None:
        self._users = users
        self._holdings = holdings
        self._lock = lock
        self._reviewed: Roll | None = None
        self._undecided: set[str] = set()

    def admit(self, user: str) -> None:
        """Raise unless all that is under this name is for the one who has it now."""
        self.review()
        if user in self._undecided:
            raise AuthError(_undecided(user))

    def review(self) -> None:
        """This costs nothing unless the users have changed."""
        if self._users.roll is self._reviewed:
            return
        with self._lock:
            roll, undecided = self._users.roll, set()
            if roll is self._reviewed:
                return
            for name, added, delete in self._holdings():
                holder = roll.users.get(name) or roll.revoked.get(name)
                if holder is None or holder.keeps(added):
                    continue
                with suppress(DiskError):  # It is in the log, and the data stays out of reach.
                    if holder.deletes(added):
                        delete()
                        continue
                if name in roll.users:
                    undecided.add(name)
            for name in sorted(undecided - self._undecided):
                _log.warning("%s", _undecided(name))
            self._undecided, self._reviewed = undecided, roll

    def expect_more(self) -> None:
        """Call this with the lock held, before holdings come in from the disk."""
        self._reviewed = None


def _undecided(user: str) -> str:
    return (
        f"the store has tensors or shares of an earlier user named {user}, so it is closed to this "
        f"one until an admin runs `fartensor token add {user}` with --keep-data; or revokes the "
        "name, and adds it with --delete-data"
    )
