"""`/metrics`: the counters, and gauges of the status, in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from fartensor_protos.errors import AuthError
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server import metrics
from fartensor_server.doors.rest import openapi
from fartensor_server.doors.rest.exchange import Anyone
from fartensor_server.sessions.status import status
from fartensor_server.users.token_file import Scope

router = APIRouter(tags=["server"], responses=openapi.ANY_ROUTE)


class _Exposition(Response):
    media_type = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/metrics", response_class=_Exposition)
def read_metrics(exchange: Anyone) -> Response:
    """For Prometheus. It needs a token of the scope `metrics`, or an admin's."""
    is_admin = exchange.sessions.users.is_admin(exchange.user)
    if not (is_admin or exchange.credential.scope is Scope.metrics):
        raise AuthError(f"/metrics is for admins, and {exchange.user} is not one")
    for session in exchange.sessions.visible_to(None):
        session.meter.report()
    gauges = _Gauges(status(exchange.sessions, exchange.user, whole=True))
    return _Exposition(generate_latest(metrics.REGISTRY) + generate_latest(gauges))


class _Gauges(NamedTuple):
    now: pb.Status

    def collect(self) -> Iterable[Metric]:
        devices, users = self.now.devices, self.now.users
        sessions = Counter(x.user for x in self.now.sessions if not x.request)
        yield _gauge("memory_used_bytes", ["device"], {(x.name,): x.memory_used for x in devices})
        yield _gauge("memory_limit_bytes", ["device"], {(x.name,): x.memory_limit for x in devices})
        yield _gauge(
            "user_memory_used_bytes",
            ["user", "device"],
            {(x.name, device): used for x in users for device, used in x.memory_used.items()},
        )
        yield _gauge("user_stored_bytes", ["user"], {(x.name,): x.disk_used for x in users})
        for quota in ("memory_quota", "disk_quota"):
            yield _gauge(
                f"user_{quota}_bytes",
                ["user"],
                {(x.name,): getattr(x, quota) for x in users if x.HasField(quota)},
            )
        yield _gauge("user_sessions", ["user"], {(x.name,): sessions[x.name] for x in users})


def _gauge(name: str, labels: list[str], values: dict[tuple[str, ...], int]) -> Metric:
    meaning = f"{name.replace('_', ' ').capitalize()}, by {' and '.join(labels)}."
    family = GaugeMetricFamily(f"fartensor_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
