"""Memory accounts: every byte is charged before it is allocated."""

import threading

from fartensor_protos.errors import OutOfMemoryError
from fartensor_protos.sizes import format_size


class Account:
    """Bytes in use on one device, under an optional limit.

    Accounts form a tree, with the device at the root, then users, then their sessions. A charge
    counts against every ancestor, and succeeds for all of them or for none.
    """

    __slots__ = ("chain", "freed", "limit", "lock", "name", "used")

    def __init__(self, name: str, limit: int | None = None, parent: "Account | None" = None):
        self.name = name
        self.limit = limit
        self.used = 0
        self.freed = 0
        """At the root, all that has ever been refunded."""
        self.chain: tuple[Account, ...] = (self, *parent.chain) if parent else (self,)
        """From itself up to the root. They all share one lock."""
        self.lock: threading.Lock = parent.lock if parent else threading.Lock()

    def charge(self, nbytes: int) -> None:
        with self.lock:
            for account in self.chain:
                if account.limit is not None and account.used + nbytes > account.limit:
                    kind = "limit" if len(account.chain) == 1 else "quota"
                    asked, used, most = map(format_size, (nbytes, account.used, account.limit))
                    raise OutOfMemoryError(
                        f"needs {asked}, but {account.name} has {used} in use of a {kind} of {most}"
                    )
            for account in self.chain:
                account.used += nbytes

    def refund(self, nbytes: int) -> None:
        with self.lock:
            for account in self.chain:
                account.used -= nbytes
            account.freed += nbytes

    def hand_up(self, nbytes: int) -> "Account":
        """Leave a charge to the parent alone, and give the parent."""
        with self.lock:
            self.used -= nbytes
        return self.chain[1]

    def could_hold(self, nbytes: int) -> bool:
        """Whether a charge would succeed if nothing else were held."""
        return all(a.limit is None or nbytes <= a.limit for a in self.chain)

    def gains_from(self, other: "Account", nbytes: int | None) -> bool:
        """Whether a refund to `other` would bring this account nearer to room for `nbytes`."""
        return any(
            a in other.chain
            and (nbytes is None or (a.limit is not None and a.used + nbytes > a.limit))
            for a in self.chain
        )

    def has_room(self, nbytes: int) -> bool:
        """Whether a charge would succeed at this moment."""
        return all(a.limit is None or a.used + nbytes <= a.limit for a in self.chain)
