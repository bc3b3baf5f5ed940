"""`profile`: where the time of a block of code went, on the server and in waiting for it."""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import suppress
from typing import Self

from fartensor._core import connections, hooks
from fartensor._core.session import Session, link_of
from fartensor._display import profiles
from fartensor._link import sites, traffic
from fartensor._link.sites import known_as
from fartensor._link.untold import raise_failure
from fartensor_protos.errors import ArgumentError, Error, quote
from fartensor_protos.v1 import service_pb2 as pb

_REASONS: dict[str | None, str] = {
    None: "server to catch up",
    "check": "op to succeed",
    "untold": "sync",
    **dict.fromkeys(["put", "get", "describe", "delete", "list"], "store"),
    **dict.fromkeys(["share", "unshare", "readers"], "store"),
}
"""By the kind of request, where its name would mean nothing to a user."""


class Profile(profiles.Measurements):
    """What `profile` has measured. Print it, or show it in a notebook, once its block has ended."""

    __module__ = "fartensor"

    def __init__(self, session: Session | None) -> None:
        super().__init__()
        self._chosen = session
        self._tally: defaultdict[tuple[int, str], list[float]] = defaultdict(lambda: [0, 0.0, 0])
        self._fallen: defaultdict[tuple[int, str], list[int]] = defaultdict(lambda: [0, 0])
        self._began: float | None = None

    @known_as("profile")
    def __enter__(self) -> Self:
        link = self._link = link_of(self._chosen or connections.current_session())
        if link.on_traffic or self._began is not None:
            raise ArgumentError("a session has one profile at a time, each used once")
        self._switch(True)
        self._before = self._counters()
        link.on_traffic = self._note
        hooks.on_fallback.append(self._note_fallback)
        self._began = time.perf_counter()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        assert self._began is not None
        self._link.on_traffic = None
        hooks.on_fallback.remove(self._note_fallback)
        self.round_trips, self.bytes_sent, self.bytes_received = (
            after - before for before, after in zip(self._before, self._counters(), strict=True)
        )
        waits = [
            Profile.Wait(_line(site), reason, int(calls), seconds, int(nbytes))
            for (site, reason), (calls, seconds, nbytes) in list(self._tally.items())
        ]
        self.waits = sorted(waits, key=lambda wait: -wait.seconds)
        fallbacks = [
            Profile.Fallback(_line(site), name, *counts)
            for (site, name), counts in list(self._fallen.items())
        ]
        self.fallbacks = sorted(fallbacks, key=lambda fallback: -fallback.nbytes)
        self.seconds = time.perf_counter() - self._began  # In case the server cannot be asked.
        with suppress(*([Error] if kind else [])):  # The block's own error matters more.
            kernels = [
                Profile.Kernel(tuple(t.ops), tuple(map(_line, t.sites)), t.calls, t.seconds)
                for t in self._switch(False).timings
            ]
            self.kernels = sorted(kernels, key=lambda kernel: -kernel.seconds)
        self.seconds = time.perf_counter() - self._began

    def table(self, rows: int | None = 15) -> str:
        """The report as text, with at most this many rows in each part."""
        return profiles.as_text(self, rows)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return profiles.as_html(self)

    def _switch(self, on: bool) -> pb.Reply:
        reply = self._link.request(pb.Request(profile=on)).wait()
        raise_failure(reply)
        return reply

    def _counters(self) -> tuple[int, int, int]:
        return self._link.round_trips, self._link.bytes_sent, self._link.bytes_received

    def _note(self, reason: str | None, seconds: float, nbytes: int, calls: int) -> None:
        if traffic.purpose.reason:
            reason, seconds, calls = traffic.purpose.reason, 0, 0
        row = self._tally[sites.users_site(), _REASONS.get(reason, reason or "")]
        row[0] += calls
        row[1] += seconds
        row[2] += nbytes

    def _note_fallback(self, name: str, nbytes: int) -> None:
        row = self._fallen[sites.users_site(), name]
        row[0] += 1
        row[1] += nbytes


def profile(session: Session | None = None) -> Profile:
    """Measure a `with` block: the server's time by op and line, and each line that waited for it.

    It covers all threads' use of the session, by default the current one. The block's start and
    end wait for the server to finish its work. A GPU is also waited for after each kernel.
    """
    if not isinstance(session, Session | None):
        raise ArgumentError(f"needs a Session or nothing, not {quote(session)}")
    return Profile(session)


def _line(site: int) -> str:
    return sites.describe(site) or ""
