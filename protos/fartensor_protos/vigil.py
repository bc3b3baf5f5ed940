"""Waits for a moment without sleeping, since to wake a thread takes as long as a small op."""

import os
from collections.abc import Callable
from math import inf
from time import perf_counter

# On a busy host, a thread that gives way loses a time slice. One that slept would be put first.
_SLICE_SECONDS, _RESPITE_SECONDS = 0.0007, 0.05

_resumes_at = -inf if hasattr(os, "sched_yield") else inf


def keep(has_come: Callable[[], object], seconds: float) -> bool:
    """Whether it came meanwhile. Other threads may have the core and the GIL."""
    global _resumes_at
    now = perf_counter()
    until = now + seconds
    while _resumes_at < now < until:
        if has_come():
            return True
        os.sched_yield()
        before, now = now, perf_counter()
        if now - before > _SLICE_SECONDS:
            _resumes_at = now + _RESPITE_SECONDS
    return False
