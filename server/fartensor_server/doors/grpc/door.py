"""Listens for gRPC: the tensor service and the standard ones for health and reflection."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from fartensor_protos import rpc
from fartensor_protos.limits import MAX_SESSIONS
from fartensor_server.doors.grpc.local_socket import LocalSocket
from fartensor_server.doors.grpc.service import TensorsService
from fartensor_server.doors.grpc.streams import SPARE_CALLS, Streams
from fartensor_server.doors.listening import Identify, listen
from fartensor_server.sessions.registry import Sessions

# A stream keeps its thread, and a full pool would stall new calls silently. So there is a thread
# for every session and some to spare, and a call past that is refused. Threads start on demand.
_THREADS = MAX_SESSIONS + 8 * SPARE_CALLS

_LEAST_SILENCE_SECONDS = 4.0
_LAST_REPLIES_SECONDS = 0.5

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second server would share the port without a word.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
)


class GrpcDoor:
    """Bound when made, answering after `start`."""

    def __init__(self, host: str, port: int, sessions: Sessions, tls: Identify | None) -> None:
        # With a short lease, a vanished client should not keep its memory for much longer.
        silence = min(max(sessions.lease, _LEAST_SILENCE_SECONDS), rpc.SILENCE_SECONDS)
        streams = Streams(sessions)
        self._local = LocalSocket(sessions, streams)
        self._server = grpc.server(
            ThreadPoolExecutor(_THREADS, "fartensor-grpc"),
            handlers=[TensorsService(sessions, streams, self._local).handler()],
            options=[*rpc.channel_options(silence), *_OPTIONS],
            maximum_concurrent_rpcs=_THREADS,
        )
        self._health = health.HealthServicer()
        self._health.set(rpc.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = rpc.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(services, self._server)
        # gRPC does not say why it could not bind, so a plain socket tries first.
        with listen(host, port, "--port") as probe:
            address = probe.getsockname()[0]
        try:
            target = rpc.join_address(address, port)
            if tls:
                self.port = self._server.add_secure_port(target, _credentials(tls))
            else:
                self.port = self._server.add_insecure_port(target)
        except RuntimeError:
            raise OSError(f"cannot listen on {rpc.join_address(host, port)}") from None

    def start(self) -> None:
        self._local.start(self.port)
        self._server.start()

    def report_unhealthy(self) -> None:
        self._health.enter_graceful_shutdown()

    def stop(self) -> None:
        self.report_unhealthy()
        self._server.stop(_LAST_REPLIES_SECONDS).wait()


def _credentials(identify: Identify) -> grpc.ServerCredentials:
    in_use = identify()

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(in_use.key, in_use.chain)])

    def if_renewed() -> Any:
        nonlocal in_use
        in_use, last = identify(), in_use
        return None if in_use is last else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), if_renewed)
