"""The server at one moment, as both doors report it. Asking waits for nobody's work."""

import time

from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import VERSION
from fartensor_server.sessions.registry import Sessions
from fartensor_server.sessions.work import Work


def device_status(sessions: Sessions) -> list[pb.Status.Device]:
    return [
        pb.Status.Device(
            name=device.name,
            description=device.backend.description,
            memory_total=device.backend.memory,
            memory_limit=device.limit,
            memory_used=device.account.used,
        )
        for device in sessions.devices.present
    ]


def status(
    sessions: Sessions, user: str, asking: Work | None = None, *, whole: bool = False
) -> pb.Status:
    """An admin sees every user and session; anyone else only their own, unless it is `whole`."""
    now = time.monotonic()
    # One whose tokens are revoked may still have tensors in the store.
    everyone = sessions.users.all.keys() | sessions.store.owners()
    visible = sorted(everyone) if whole or sessions.users.is_admin(user) else [user]
    listed = sessions.visible_to(None if whole else user)
    return pb.Status(
        version=VERSION,
        uptime_seconds=now - sessions.started_at,
        user=user,
        devices=device_status(sessions),
        users=[_user_status(sessions, name) for name in visible],
        sessions=[_session_status(x, now) for x in listed if x is not asking],
        store=sessions.store.totals(user),
    )


def _session_status(session: Work, now: float) -> pb.Status.Session:
    row = session.meter.usage()
    row.number, row.user, row.peer = session.number, session.owner, session.peer
    row.ending, row.request = session.end is not None, session.request
    row.connected = session.detached_at is None and not row.ending
    row.age_seconds = now - session.opened_at
    return row


def _user_status(sessions: Sessions, name: str) -> pb.Status.User:
    user = sessions.users.get(name)
    return pb.Status.User(
        name=name,
        admin=user.admin,
        memory_used={x.name: x.account_of(name).used for x in sessions.devices.present},
        memory_quota=user.memory,
        disk_used=sessions.store.disk_used(name),
        disk_quota=user.disk,
    )
