"""The sessions that `with` blocks have pinned, thread by thread."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fartensor._session import Session


class _Pins(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[Session, bool]] = []
        """Innermost last, each with whether its block closes it."""


pins = _Pins()
