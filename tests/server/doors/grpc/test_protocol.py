"""The gRPC door, from a client that has only the .proto, and makes mistakes."""

import queue
import random
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import fartensor as ft
from fartensor_protos import limits
from fartensor_protos.ops import OPS
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import PROTOCOL
from tests.support.forking import ForkedServer
from tests.support.servers import eventually
from tests.support.wire import FILL, FIRST_CALL, FREE, call, packed, view

SYNC = {"sync": {}}


class RawClient:
    def __init__(self, server, channel):
        self.channel = channel
        self.auth = [("authorization", f"Bearer {server.token}")]
        hello = pb.OpenRequest(protocol=PROTOCOL).SerializeToString()
        opened = channel.unary_unary("/fartensor.v1.Tensors/Open")(hello, metadata=self.auth)
        self.session = pb.OpenReply.FromString(opened).session
        self.acknowledged = 0
        self.attach()

    def attach(self):
        self.outgoing = queue.SimpleQueue()
        self.replies = self.channel.stream_stream("/fartensor.v1.Tensors/Run")(
            iter(self.outgoing.get, None),
            metadata=[*self.auth, ("fartensor-session", self.session)],
        )

    def detach(self):
        self.replies.cancel()
        self.outgoing.put(None)

    def exchange(self, wire):
        self.outgoing.put(wire)
        reply = pb.Reply.FromString(next(self.replies))
        self.acknowledged = reply.acknowledged
        return reply

    def send(self, request=SYNC, code=(), **fields):
        code = code if isinstance(code, bytes) else packed(code)
        fields = {"sequence": self.acknowledged + 1, "code": code, **fields}
        return self.exchange(pb.Batch(request={"id": 1, **request}, **fields).SerializeToString())

    def apply(self, encoded, *tensors, **fields):
        """A tensor is a handle, or the words of an operand."""
        given = len(tensors) - pb.Call.FromString(encoded).results
        words = [word for x in tensors[:given] for word in (x if type(x) is list else [x, 0])]
        return self.send(calls=[encoded], code=[FIRST_CALL, 77, *words, *tensors[given:]], **fields)

    def read(self, handle, words=()):
        reply = self.send({"read": {"handle": handle, "view": words}})
        return reply.error.kind or np.frombuffer(reply.data).tolist()

    def close(self):
        message = pb.CloseRequest(session=self.session).SerializeToString()
        self.channel.unary_unary("/fartensor.v1.Tensors/Close")(message, metadata=self.auth)


def channel_to(server):
    return grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])


@contextmanager
def raw_client(server):
    """A client whose handle 1 is [1.0, 2.0, 3.0]."""
    with channel_to(server) as channel:
        client = RawClient(server, channel)
        code = [FIRST_CALL, 0, 1, FILL, 1, 0, 24]
        client.send(calls=[call("zeros", shape=3)], code=code, data=np.arange(1.0, 4).tobytes())
        try:
            yield client
        finally:
            client.detach()


@pytest.fixture
def raw(small_server):
    with raw_client(small_server) as client:
        yield client
        client.close()
    assert small_server.memory_used() == 0


def test_an_op_with_a_scalar(raw):
    subtract = call("subtract", 1, scalars=[(0, "float64")])
    assert not raw.apply(subtract, 1, 2, scalars=np.float64(10).tobytes()).HasField("error")
    assert raw.read(2) == [9, 8, 7]


@pytest.mark.parametrize(
    ("encoded", "handles", "kind", "message"),
    [
        (call("__import__"), [2], "UnsupportedError", "there is no op '__import__'"),
        (call("sin", 1), [99, 2], "HandleError", "sin: the session has no tensor with handle 99"),
        (call("sin", 1, device="tpu"), [1, 2], "DeviceError", "no device 'tpu'; there is cpu"),
        (call("sin", 2), [1, 1, 2], "ArgumentError", "sin: too many positional"),
        (call("sin", 1, results=2), [1, 2, 3], "ProtocolError", "has 1 results"),
        (call("sin", 1, out=1), [1, 2], "ArgumentError", "unexpected keyword argument 'out'"),
        (call("zeros"), [2], "ArgumentError", "missing a required"),
        (call("zeros", shape=(10**6, 10**6)), [2], "OutOfMemoryError", "7.276 TiB"),
        (call("zeros", shape=(2**62, 2**62)), [2], "LimitError", "2**63"),
        (call("zeros", shape=-1), [2], "ShapeError", "negative"),
        (call("zeros", shape=1, dtype="object"), [2], "DTypeError", "'object' is not supported"),
        (call("index", 1, key=(0,)), [1, 2], "ProtocolError", "a view is given as an operand"),
        (call("flatnonzero", 1, count=2), [1, 2], "ShapeError", "the mask selects 3 elements"),
        (call("put", 2), [1, 1, 2], "ArgumentError", "put: needs a tensor to write into"),
        (call("bitwise_invert", 1), [1, 2], "DTypeError", "does not take float64"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_bad_op_fails_alone(raw, encoded, handles, kind, message):
    error = raw.apply(encoded, *handles).error
    assert (error.kind, error.site) == (kind, 77)
    assert message in f"{error.op}: {error.message}"
    raw.apply(call("matmul", 2), 1, 2, 10)
    assert (raw.read(2), raw.read(10), raw.read(1)) == (kind, kind, [1, 2, 3])


def test_a_refused_write_marks_its_target(raw):
    raw.apply(call("sum", 1, results=0, writes=True), 1, 1, request={})
    assert (raw.read(1), raw.read(1)) == ("ArgumentError", [1, 2, 3])


def test_a_view_is_an_operand_a_target_and_something_to_read(raw):
    backwards, last = view((2,), (-8,), 8), view((), (), 16)
    assert not raw.apply(call("add", 2), [1, *backwards], [1, *last], 2).HasField("error")
    raw.apply(call("negative", 1, results=0, writes=True), 2, [1, *backwards])
    assert (raw.read(2), raw.read(1), raw.read(1, backwards)) == ([5, 4], [-4, -5, 3], [-5, -4])


@pytest.mark.parametrize(
    ("words", "kind", "message"),
    [
        (view((4,), (8,)), "OutOfRangeError", "bytes 0 to 32 leaves its storage of 24"),
        (view((2,), (-8,)), "OutOfRangeError", "bytes -8 to 8"),
        (view((), (), 24), "OutOfRangeError", "bytes 24 to 32"),
        (view((), (), 16, "complex128"), "OutOfRangeError", "bytes 16 to 32"),
        (view((), (), 2**64 - 8), "OutOfRangeError", "leaves its storage"),
        (view((3,), (-(2**63),)), "OutOfRangeError", "leaves its storage"),
        (view((5,), (2**62,)), "OutOfRangeError", "leaves its storage"),  # Wraps round to 0.
        (view((2**61 + 1,), (8,)), "LimitError", "2**63"),
        (view((2**21, 2**21), (0, 0)), "LimitError", "2**40"),
        (view((0, 2**63), (0, 0)), "LimitError", "2**63"),
        (view((), (), 4), "ArgumentError", "not aligned for float64"),
        (view((2,), (12,)), "ArgumentError", "not aligned for float64"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_view_that_its_storage_cannot_have_touches_nothing(raw, words, kind, message):
    zero = call("astype", 0, 0, writes=True, scalars=[(0, "float64")], dtype="float64")
    for reply in (
        raw.apply(call("negative", 1), [1, *words], 2),
        raw.apply(zero, [1, *words], scalars=bytes(8)),
        raw.send({"read": {"handle": 1, "view": words}}),
        raw.send({"put": {"name": "bad", "handle": 1, "view": words}}),
    ):
        assert (reply.error.kind, message in reply.error.message) == (kind, True)
    assert (raw.read(2), raw.read(1)) == (kind, [1, 2, 3])


@pytest.mark.parametrize("strides", [(0, 8), (8, 8)])
def test_a_view_that_repeats_elements_cannot_be_written(raw, strides):
    repeating = [1, *view((2, 2), strides)]
    error = raw.apply(call("negative", 1, results=0, writes=True), repeating, repeating).error
    assert "read-only" in error.message
    assert raw.read(1) == [1, 2, 3]


def test_wishes_are_granted_only_from_within_the_sessions_storages(raw):
    def granted(*wishes):
        return list(raw.send({"read": {"handle": 1, "wishes": wishes}}).granted)

    data, huge = np.arange(1.0, 4).tobytes(), 2**64 - 1
    assert granted(1, 0, 4096, 1, 8, 4096, 1, 3, 2, 1, 0) == [data, data[8:], data[3:5]]
    assert granted(1, 24, 8, 1, huge, 8, 1, 0, huge, 1, 0, 0, 2, 0, 8) == [b""] * 5
    raw.apply(call("zeros", shape=1 << 20), 2)
    pieces = granted(*[2, 0, limits.MAX_PAGE_BYTES] * 10_000)
    assert sum(map(len, pieces)) == limits.MAX_WISHED_PAGES * limits.MAX_PAGE_BYTES


def test_a_handle_cannot_be_taken_twice_or_read_once_freed(raw):
    assert "already in use" in raw.apply(call("sin", 1), 1, 1).error.message
    assert raw.read(1) == [1, 2, 3]
    assert not raw.send(code=[FREE, 1, FREE, 1, FREE, 5]).HasField("error")
    assert raw.read(1) == "HandleError"


def test_a_fill_stays_within_its_tensor(raw):
    for handle, offset in ((1, 17), (1, 2**64 - 8)):
        assert raw.send(code=[FILL, handle, offset, 8], data=bytes(8)).error.kind == "ProtocolError"
    assert raw.read(1) == [1, 2, 3]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"code": [FREE, 1, FREE]}, "cut short"),
        ({"code": [FREE, 1, FIRST_CALL, 0]}, "has an opcode that means nothing here"),
        ({"code": [FREE, 1, FIRST_CALL, 0, 1, 0], "calls": [call("sin", 1)]}, "`code` of length 7"),
        ({"code": [FREE, 1, FILL, 1, 0, 8]}, "`data` of length 8, not 0"),
        ({"code": [FREE, 1], "scalars": b"x"}, "`scalars` of length 0, not 1"),
        ({"code": b"\x00\x01\x00\x81"}, "not a valid Words message"),
        (
            {"code": [FREE, 1, FIRST_CALL, 0, 1, 16, 0, 2], "calls": [call("sin", 1)]},
            "not the form",
        ),
        ({"code": [FIRST_CALL, 0, 1, 2**64 - 1, 0, 2], "calls": [call("sin", 1)]}, "not the form"),
        ({"calls": [b"\xff"]}, "not a Call message"),
        ({"calls": [call("add", 1, scalars=[(2, "int8")])]}, "positions [2]"),
        ({"calls": [call("concat", 2**31)]}, "the limit is 262144"),
        ({"calls": [call("x" * 5000)]}, "the limit is 4096"),
        ({"code": [FREE, 1], "sequence": 9}, "got batch 9, but 2 is next"),
        ({"code": [FREE, 1], "sequence": 0}, "got batch 0"),
    ],
)
def test_a_malformed_batch_runs_nothing(raw, fields, message):
    assert message in raw.send(**fields).error.message
    assert raw.read(1) == [1, 2, 3]


@pytest.mark.parametrize("wire", [b"", b"\xff\xff", b"\x0a", b"\x0a\x05ab", b"\x0a" + b"\xff" * 20])
def test_bytes_that_are_no_batch(raw, wire):
    assert raw.exchange(wire).error.kind == "ProtocolError"
    assert raw.read(1) == [1, 2, 3]


def test_random_calls_give_only_typed_errors(raw):
    rng = random.Random(0)
    names = ["axis", "axes", "shape", "dtype", "key", "k", "keepdims", "num", "decimals", "UPLO"]
    atoms = [None, True, 0, 1, -1, 3, 2**62, -(2**63), 0.5, float("nan"), "int8", "bfloat16", "..."]
    atoms += [(), (0,), (1, 3), (None, None, -1), ((0, 2, 1), None), "complex64", "bool"]
    atoms += [(2**62, 2**62)]
    required = {"zeros": ["shape"], "full": ["shape"], "reshape": ["shape"], "index": ["key"]}
    required |= {"arange": ["start", "stop"], "eye": ["n_rows"], "linspace": ["num"]}
    required |= {"broadcast_to": ["shape"], "sliding_window": ["length"], "flatnonzero": ["count"]}
    names += ["n", "offset", "combine"]
    live, kinds = [1], set()
    for handle in range(2, 6000):
        op = rng.choice([*OPS, *required, *required])
        chosen = required.get(op, []) + rng.sample(names, rng.choice([0, 0, 1]))
        operands = rng.choices(live, k=rng.choice([0, 1, 1, 2, 2, 3]))
        writes = op == "put" or rng.random() < 0.1
        params = {name: rng.choice(atoms) for name in chosen}
        encoded = call(op, len(operands), int(not writes), writes=writes, **params)
        error = raw.apply(encoded, *operands, rng.choice(live) if writes else handle).error
        kinds.add(error.kind)
        assert error.kind != "InternalError", (op, params)
        if not (error.kind or writes):
            live = [*live[-20:], handle]
    assert kinds > {"", "ArgumentError", "DTypeError", "ShapeError", "LimitError"}


def test_a_session_outlives_its_stream_and_no_batch_runs_twice(raw):
    double = call("add", 2, results=0, writes=True)
    sequence = raw.apply(double, 1, 1, 1).acknowledged
    raw.detach()
    raw.attach()
    assert raw.apply(double, 1, 1, 1, sequence=sequence).acknowledged == sequence
    assert raw.read(1) == [2, 4, 6]


def test_a_new_stream_ends_the_old(raw):
    old, old_outgoing = raw.replies, raw.outgoing
    raw.attach()
    assert raw.read(1) == [1, 2, 3]
    with pytest.raises(grpc.RpcError):
        next(old)
    old_outgoing.put(None)


def test_a_handle_means_nothing_in_another_session(raw, small_server):
    other = RawClient(small_server, raw.channel)
    assert other.read(1) == "HandleError"
    other.close()
    other.detach()


def refusal(client):
    client.detach()
    client.attach()
    with pytest.raises(grpc.RpcError) as raised:
        client.read(1)
    return dict(raised.value.trailing_metadata())["fartensor-error"], raised.value.details()


def test_a_lease_runs_out_only_without_a_stream_and_is_told_from_a_restart(small_server):
    with ForkedServer("--lease", "0.5") as server, server.connect(), raw_client(server) as client:
        idle = ft.ones(1)
        idle.numpy()
        token, client.auth = client.auth, [("authorization", "Bearer wrong")]
        assert refusal(client) == ("AuthError", "the token is wrong")
        client.auth = token
        eventually(lambda: server.memory_used() == idle.nbytes)
        assert refusal(client)[1] == "the session's lease of 0.5 s ran out"
        assert idle.item() == 1
        with channel_to(small_server) as client.channel:
            kind, details = refusal(client)
        assert kind == "SessionLostError"
        assert "restarted" in details


def test_the_standard_health_service(small_server):
    with channel_to(small_server) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        for name in ("", "fartensor.v1.Tensors"):
            status = check(health_pb2.HealthCheckRequest(service=name)).status
            assert status == health_pb2.HealthCheckResponse.SERVING
