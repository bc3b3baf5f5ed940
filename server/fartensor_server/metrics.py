"""What the server counts, for Prometheus. No label holds text that a client chose."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="fartensor", registry=REGISTRY)


OPS = _counter("ops", "Ops taken in, views and list commands included.", "user")
KERNELS = _counter("kernels", "Kernels launched. A fused program is one.", "user")
FUSED_OPS = _counter("fused_ops", "Ops that ran within a fused program.", "user")
FUSED_PROGRAMS = _counter("fused_programs", "Fused programs launched.", "user")
ERRORS = _counter("errors", "Ops that failed, and requests that were refused.", "kind")
RECEIVED = _counter("received_bytes", "Bytes of batches and of request bodies.", "door")
SENT = _counter("sent_bytes", "Bytes of replies and of response bodies.", "door")
LATENCY = Histogram(
    "request_seconds",
    "From the arrival of a batch that has a request, or of an HTTP request, to its answer's end.",
    ["door"],
    namespace="fartensor",
    registry=REGISTRY,
    buckets=[scale * 10**power for power in range(-4, 3) for scale in (1, 3)],
)
