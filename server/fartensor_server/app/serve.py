"""The life of a server process: start its doors, say so, and stop on a signal."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from fartensor_backends.cpu.host import heap
from fartensor_backends.interface import Options
from fartensor_protos.limits import MAX_DRAIN_SECONDS
from fartensor_protos.rpc import join_address
from fartensor_server.app import logs
from fartensor_server.app.joining import notices
from fartensor_server.app.joining.entrance import Access, prepare
from fartensor_server.app.joining.invitation import invitation
from fartensor_server.app.tls import Renewals
from fartensor_server.doors.grpc.door import GrpcDoor
from fartensor_server.memory.devices import Devices, open_devices
from fartensor_server.sessions.registry import Sessions
from fartensor_server.store.catalog import Store
from fartensor_server.store.directory import Directory
from fartensor_server.store.mounts import Mounts
from fartensor_server.users.registry import OWNER, Users

if TYPE_CHECKING:
    from fartensor_server.doors.rest.door import RestDoor

_log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 5.0
_LAST_ANSWERS_SECONDS = 1.0
_SIGNAL_SECONDS = 0.2
# A batch is thousands of objects with no cycles. By default each would be searched several times.
_YOUNG_OBJECTS = 50_000
_PROBE_SECONDS = 1.0
_EXPIRY_SECONDS = 0.2  # A revoked token's work stops within this, and a slice of its kernel.
_HANG_UP = "SIGHUP"

# With Python's default of 5 ms, one session's loop of small ops holds up every other session.
_SWITCH_INTERVAL = 1e-4


class Settings(NamedTuple):
    """The flags of `fartensor serve`, checked."""

    access: Access
    port: int
    http_port: int
    root_path: str
    origins: list[str]
    memory: int | None
    lease: float
    data_dir: Path | None
    persist: bool
    mounts: Mounts
    options: Options
    fusion: bool
    backends: list[str]
    required: list[str]
    log_format: logs.LogFormat
    embedded: bool


def run(settings: Settings) -> None:
    """Serve until told to stop. Raises `OSError` if a door or a device cannot be opened."""
    heap.tune()
    _allow_descriptors()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    # NumPy's remarks on a client's data, such as too few degrees of freedom, are not for the log.
    warnings.simplefilter("ignore", RuntimeWarning)
    stop: SimpleQueue[str] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: stop.put(signal.Signals(received).name))
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: stop.put(_HANG_UP))
    if settings.embedded:
        threading.Thread(target=_watch_stdin, args=(stop,), daemon=True).start()

    directory = Directory(settings.data_dir) if settings.persist else None
    # One that was asked for must work. But notebooks inherit a variable, and most store nothing.
    opens_now = bool(settings.data_dir) and not settings.embedded
    if directory and opens_now:
        directory.claim()
    users, tls, made_token, notice = prepare(settings.access, settings.data_dir)
    host, identify = settings.access.host, Renewals(tls).current if tls else None
    devices = open_devices(settings.options, settings.memory, settings.backends, settings.required)
    users.on_change = partial(_apply_quotas, users, devices)
    users.on_change()
    store = Store(devices, users, settings.lease, directory)
    if opens_now:
        store.open()
    if users.several and OWNER in store.owners() - users.all.keys():
        _log.info("admins can read what was stored under a single token, as %s:NAME", OWNER)
    sessions = Sessions(
        devices, store, users, lease=settings.lease, fusion=settings.fusion, mounts=settings.mounts
    )
    if settings.embedded:  # Only its parent has its token, and that has no use for HTTP.
        grpc = GrpcDoor(host, settings.port, sessions, identify)
        url = f"grpc{'s' * bool(tls)}://{join_address(host, grpc.port)}"
        _serve(sessions, grpc, None, stop, f"fartensor ready {url}")
        return
    from fartensor_server.doors.rest.door import RestDoor  # It is as slow as all the rest.

    web = settings.root_path, settings.origins
    rest = RestDoor(host, settings.http_port, sessions, identify, *web)
    grpc = GrpcDoor(host, settings.port, sessions, identify)
    users.on_leave = rest.lists.forget
    notice = notice._replace(port=grpc.port, http_port=rest.port)
    # A file or a collector keeps its text, and has more readers than the token should.
    token = made_token if sys.stderr.isatty() else None
    logs.tell(settings.log_format, logging.INFO, invitation(notice, token))
    with notices.posted(notice):
        urls = [f"{'s' * bool(tls)}://{join_address(host, door.port)}" for door in (grpc, rest)]
        _serve(sessions, grpc, rest, stop, "fartensor ready grpc{} http{}".format(*urls))
    _log.info("stopped")


def _serve(
    sessions: Sessions, grpc: GrpcDoor, rest: RestDoor | None, stop: SimpleQueue[str], ready: str
) -> None:
    devices = sessions.devices
    grpc.start()
    if rest:
        rest.start()
        threading.Thread(target=sessions.jobs.resume_if_any, daemon=True).start()
    stopped = threading.Event()
    threading.Thread(target=_expire_leases, args=(sessions, rest, stopped), daemon=True).start()
    threading.Thread(target=_watch_devices, args=(devices, grpc, stopped), daemon=True).start()
    gc.freeze()  # What is loaded stays, so the collector need not look at it again.
    gc.set_threshold(_YOUNG_OBJECTS)
    print(ready, flush=True)

    _log.info("stopping: %s", _await(stop))
    stopped.set()
    grpc.report_unhealthy()
    if not sessions.draining.run(MAX_DRAIN_SECONDS):
        _abandon("a write to the store, whose name keeps its old value or has its new one")
    # Some kernels cannot be interrupted, and one may run for hours.
    deadline = threading.Timer(_SHUTDOWN_SECONDS, _abandon, ["an op that is still running"])
    deadline.daemon = True
    deadline.start()
    sessions.close_all()
    grpc.stop()
    if rest and not rest.stop(_LAST_ANSWERS_SECONDS):
        _abandon("an HTTP transfer")
    for device in devices.present:
        device.backend.close()


def _await(stop: SimpleQueue[str]) -> str:
    """A signal that reaches another thread does not end this one's wait, so it wakes to look."""
    while True:
        with suppress(Empty):
            if (reason := stop.get(timeout=_SIGNAL_SECONDS)) != _HANG_UP:
                return reason
            _log.info("ignoring SIGHUP: tokens and certificates are read whenever they change")


def _abandon(what: str) -> None:
    _log.warning("stopped without waiting for %s", what)
    os._exit(0)


def _apply_quotas(users: Users, devices: Devices) -> None:
    for name, user in users.all.items():
        for device in devices.present:
            device.account_of(name).limit = user.memory


def _watch_stdin(stop: SimpleQueue[str]) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    stop.put("standard input was closed")


def _watch_devices(devices: Devices, grpc: GrpcDoor, stopped: threading.Event) -> None:
    """The probes read what this found, because a call to a busy driver can block for long."""
    while not stopped.wait(_PROBE_SECONDS):
        for device in devices.present:
            device.probe()
            device.tidy()
        if devices.fault:
            grpc.report_unhealthy()


def _expire_leases(sessions: Sessions, rest: RestDoor | None, stopped: threading.Event) -> None:
    while not stopped.wait(min(sessions.lease / 4, _EXPIRY_SECONDS)):
        try:
            sessions.expire()
            sessions.jobs.expire()
            sessions.store.expire()
            if rest:
                rest.lists.expire()
        except Exception:  # Nothing would expire again.
            _log.exception("could not let sessions and tensors expire")


def _allow_descriptors() -> None:
    """The usual soft limit is 1,024, and each session on this machine takes two."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
