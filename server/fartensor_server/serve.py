"""The life of a server process: start both doors, say so, and stop on a signal."""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

from fartensor_backends.cpu import heap
from fartensor_backends.interface import Options
from fartensor_protos.rpc import join_address
from fartensor_server.auth import Authenticator
from fartensor_server.devices import Devices, open_devices
from fartensor_server.grpc.door import GrpcDoor
from fartensor_server.rest.door import RestDoor
from fartensor_server.sessions import Sessions
from fartensor_server.store import Directory, Store

_log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 5.0
_PROBE_SECONDS = 1.0

# With Python's default of 5 ms, one session's loop of small ops holds up every other session.
_SWITCH_INTERVAL = 1e-4


@dataclass(frozen=True)
class Settings:
    """The flags of `fartensor serve`, checked."""

    host: str
    port: int
    http_port: int
    token: str | None
    memory: int | None
    lease: float
    data_dir: Path | None
    threads: int | None
    fusion: bool
    backends: list[str]
    required: list[str]
    stop_with_stdin: bool


def run(settings: Settings) -> None:
    """Serve until told to stop. Raises `OSError` if a door or a device cannot be opened."""
    heap.tune()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    # NumPy's remarks on a client's data, such as too few degrees of freedom, are not for the log.
    warnings.simplefilter("ignore", RuntimeWarning)
    stop: SimpleQueue[str] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: stop.put(signal.Signals(received).name))
    if settings.stop_with_stdin:
        threading.Thread(target=_watch_stdin, args=(stop,), daemon=True).start()

    directory = Directory(settings.data_dir) if settings.data_dir else None
    options = Options(threads=settings.threads)
    devices = open_devices(options, settings.memory, settings.backends, settings.required)
    store = Store(devices, settings.lease, directory)
    sessions = Sessions(devices, store, lease=settings.lease, fusion=settings.fusion)
    authenticator = Authenticator(settings.token)
    rest = RestDoor(settings.host, settings.http_port, sessions, authenticator)
    grpc = GrpcDoor(settings.host, settings.port, sessions, authenticator)
    grpc.start()
    rest.start()
    stopped = threading.Event()
    threading.Thread(target=_expire_leases, args=(sessions, rest, stopped), daemon=True).start()
    threading.Thread(target=_watch_devices, args=(devices, grpc, stopped), daemon=True).start()
    gc.freeze()  # What is loaded stays, so the collector need not look at it again.
    grpc_address, http_address = (join_address(settings.host, door.port) for door in (grpc, rest))
    print(f"fartensor ready grpc://{grpc_address} http://{http_address}", flush=True)

    _log.info("stopping: %s", stop.get())
    # A kernel cannot be interrupted, and one may run for hours.
    deadline = threading.Timer(_SHUTDOWN_SECONDS, _abandon)
    deadline.daemon = True
    deadline.start()
    stopped.set()
    sessions.accepting = False
    grpc.stop()
    sessions.close_all()
    rest.stop()
    for device in devices.present:
        device.backend.close()
    _log.info("stopped")


def _abandon() -> None:
    _log.warning("stopped without waiting for an op that is still running")
    os._exit(0)


def _watch_stdin(stop: SimpleQueue[str]) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    stop.put("standard input was closed")


def _watch_devices(devices: Devices, grpc: GrpcDoor, stopped: threading.Event) -> None:
    """The probes read what this found, because a call to a busy driver can block for long."""
    while not stopped.wait(_PROBE_SECONDS):
        for device in devices.present:
            device.probe()
        if devices.fault:
            grpc.report_unhealthy()


def _expire_leases(sessions: Sessions, rest: RestDoor, stopped: threading.Event) -> None:
    while not stopped.wait(min(sessions.lease / 4, 1.0)):
        sessions.expire()
        sessions.store.expire()
        rest.lists.expire()
