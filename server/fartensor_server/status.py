"""The server at one moment, as both doors report it. Asking waits for nobody's work."""

import time

from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import VERSION
from fartensor_server.sessions import Session, Sessions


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


def status(sessions: Sessions, user: str, asking: Session | None = None) -> pb.Status:
    now = time.monotonic()
    return pb.Status(
        version=VERSION,
        uptime_seconds=now - sessions.started_at,
        devices=device_status(sessions),
        sessions=[
            pb.Status.Session(
                number=session.number,
                peer=session.peer,
                connected=session.detached_at is None,
                age_seconds=now - session.opened_at,
                **session.usage()._asdict(),
            )
            for session in sessions.of(user)
            if session is not asking
        ],
        store=pb.Status.Store(**sessions.store.totals(user)._asdict()),
    )
