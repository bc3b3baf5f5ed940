"""The devices, their streams and events.

A test steers them with files in the folder STANDIN_CONTROL. While `fault` exists, a device's
context dies at its next call. While `hold` exists, a matrix product that has begun does not end.
While `counts` exists, each launch, wait and the like adds a line to it.
STANDIN_GPUS, STANDIN_MEMORY and STANDIN_DRIVER give the number of GPUs, the bytes of each, and the
driver's version.
"""

import os
import threading
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path

GPUS = int(os.environ.get("STANDIN_GPUS", "2"))
DRIVER = int(os.environ.get("STANDIN_DRIVER", "12090"))
CONTROL = Path(os.environ["STANDIN_CONTROL"])
MEMORY = int(os.environ.get("STANDIN_MEMORY", 1 << 30))

_ERRORS = {
    2: "cudaErrorMemoryAllocation",
    35: "cudaErrorInsufficientDriver",
    100: "cudaErrorNoDevice",
    700: "cudaErrorIllegalAddress",
}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(_ERRORS[status])
        self.status = status


class _Current(threading.local):
    def __init__(self):
        self.device = 0
        self.streams = {}


current = _Current()
dead = set()
_streams = weakref.WeakSet()
_streams_lock = threading.Lock()


def note(event):
    with suppress(FileNotFoundError):
        log = os.open(CONTROL / "counts", os.O_WRONLY | os.O_APPEND)
        os.write(log, f"{event}\n".encode())
        os.close(log)


def check_alive(device):
    if (CONTROL / "fault").exists():
        dead.add(device)
    if device in dead:
        raise CUDARuntimeError(700)


def current_stream():
    check_alive(current.device)
    assert current.device in current.streams, "the default stream would block other sessions"
    return current.streams[current.device]


def synchronize_device():
    with _streams_lock:
        streams = [stream for stream in _streams if stream._device == current.device]
    for stream in streams:
        stream.synchronize()


class Device:
    def __init__(self, device=None):
        assert device in range(GPUS)
        self.id = device
        self.compute_capability = "90"

    def use(self):
        current.device = self.id


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._device = current.device

    def synchronize(self):
        self._stream._run_until(self._position)


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        note("graph")
        for work in self._work:
            stream._queue(work)


class Stream:
    def __init__(self, null=False, non_blocking=False):
        assert non_blocking, "a blocking stream waits for the default stream"
        self._device = current.device
        self._work = deque()
        self._captured = None
        self._queued = self._done = self._last_work = 0
        self._running = threading.RLock()
        self._queueing = threading.RLock()  # Freeing memory queues work, from any thread.
        with _streams_lock:
            _streams.add(self)

    def use(self):
        assert self._device == current.device, "the stream belongs to another device"
        current.streams[self._device] = self
        return self

    def record(self, event=None):
        assert event._device == self._device, "the event belongs to another device"
        event._stream, event._position = self, self._queued
        return event

    def wait_event(self, event):
        self._queue(event.synchronize)

    @property
    def done(self):
        """Asking runs nothing, and memory that was only freed is no work."""
        assert self._captured is None, "a stream that is being captured cannot be asked"
        return self._done >= self._last_work

    def synchronize(self):
        assert self._captured is None, "a stream that is being captured cannot be waited for"
        if not self.done:
            note("wait")
        self._run_until(self._queued)

    def begin_capture(self, mode=None):
        self._captured = []

    def end_capture(self):
        captured, self._captured = self._captured, None
        return Graph(captured)

    def _queue(self, work, *, bookkeeping=False):
        if self._captured is not None and not bookkeeping:
            self._captured.append(work)
            return
        with self._queueing:
            self._work.append(work)
            self._queued += 1
            if not bookkeeping:
                self._last_work = self._queued

    def _run_until(self, position):
        if self._done < position:
            with self._running:
                while self._done < position:
                    self._work.popleft()()
                    self._done += 1
        check_alive(self._device)
