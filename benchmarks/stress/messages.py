"""Mutated and made-up batches, through the decoder and the executor, with no socket between."""

import random
import time
import warnings
from collections import Counter

import numpy as np

from benchmarks.measure import Row, ms
from fartensor_backends.cpu import CpuBackend
from fartensor_protos import codec, errors
from fartensor_protos.ops import OPS
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.doors.grpc.batches import replies
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.sessions.registry import Sessions
from fartensor_server.store.catalog import Store
from fartensor_server.store.shares import Key
from fartensor_server.users.registry import OWNER, Credential, Users
from tests.support.wire import FILL, FIRST_CALL, FREE, call, packed, view

PER_SESSION = 200

NUMBERS = [0, 1, 2, 3, 5, 24, 255, 2**20, 2**20 + 1, 2**31, 2**63, 2**64 - 1]
ATOMS = [None, True, 0, 1, -1, 3, 2**62, -(2**63), 0.5, float("nan"), "int8", "complex64", "bool"]
ATOMS += [
    "...",
    "1:,0",
    "",
    (),
    (0,),
    (2, 3),
    (-1,),
    (None, None, -1),
    ((0, 2, 1), None),
    (1,) * 33,
]
PARAMS = [
    "axis",
    "axes",
    "shape",
    "dtype",
    "key",
    "k",
    "n",
    "size",
    "count",
    "length",
    "kth",
    "num",
]
NAMES = ["a", "b", "", "..", "x:a", "owner:a", "\0", "é" * 300]


def _setup():
    """Tensors 1 to 3."""
    calls = [call("zeros", shape=(2, 3)), call("eye", n_rows=3), call("arange", start=0, stop=3)]
    code = [FIRST_CALL, 0, 1, FILL, 1, 0, 48, FIRST_CALL + 1, 0, 2, FIRST_CALL + 2, 0, 3]
    return pb.Batch(calls=calls, code=packed(code), data=np.arange(6.0).tobytes())


def _add_stretches(rng, batch, code, operands):
    """Ops that repeat. They write to a tensor, and leave another."""
    first = FIRST_CALL + len(batch.calls)
    batch.calls.extend([call(rng.choice(list(OPS)), 1), call("negative", 1, 0, writes=True)])
    a, b, kept = operands
    body = [first, 0, b, 0, 20, first + 1, 0, a, 0, a, 0, first, 0, 20, 0, kept, FREE, 20]
    code += [FREE, kept, *body] * 4


def _made_up(rng):
    def handle():
        return rng.randrange(1, 9) if rng.random() < 0.97 else rng.choice(NUMBERS)

    def number():
        return rng.choice(NUMBERS[:5] if rng.random() < 0.8 else NUMBERS)

    def some_view():
        shape = [number() for _ in range(rng.randrange(3))]
        strides = [rng.choice([8, 8, -8, 0, 24, 4, 2**62]) for _ in shape]
        return view(shape, strides, rng.choice([0, 8, number()])) if rng.random() < 0.3 else [0]

    batch, code = pb.Batch(confirmed=number()), []
    for _ in range(rng.randrange(1, 4)):
        choice = rng.random()
        if choice < 0.55:
            params = {rng.choice(PARAMS): rng.choice(ATOMS) for _ in range(rng.choice([0, 0, 1]))}
            tensors, writes, results = (
                rng.choice([0, 1, 1, 2, 2]),
                rng.random() < 0.2,
                rng.randrange(3),
            )
            scalars = [(number() % 3, "float64")] * (rng.random() < 0.2)
            results = int(not writes) if rng.random() < 0.9 else results
            code.extend([FIRST_CALL + len(batch.calls), number()])
            for _ in range(tensors + writes):
                code += handle(), *some_view()
            code.extend(rng.randrange(5, 12) for _ in range(results))
            op = rng.choice(list(OPS))
            batch.calls.append(call(op, tensors, results, "cpu", writes, scalars, **params))
            batch.scalars += rng.randbytes(8 * len(scalars))
        elif choice < 0.78:
            data = rng.randbytes(rng.randrange(30))
            code.extend([FILL, handle(), number(), len(data)])
            batch.data += data
        elif choice < 0.88:
            operands = handle() % 4, handle() % 4, rng.randrange(5, 12)
            _add_stretches(rng, batch, code, operands)
        else:
            code.extend([FREE, rng.randrange(5, 14)])
    batch.code = packed(code)
    named, grant = {"name": rng.choice(NAMES), "handle": handle()}, {"name": "a", "user": "b"}
    requests = {
        "read": {"handle": handle(), "offset": number(), "view": some_view()},
        **dict.fromkeys(("sync", "stats", "status"), pb.Request.Empty()),
        **dict.fromkeys(("check", "end_cancel"), handle()),
        **dict.fromkeys(("put", "get"), named),
        **dict.fromkeys(("describe", "delete", "readers"), rng.choice(NAMES)),
        **dict.fromkeys(("share", "unshare"), grant),
        "list": {"after": rng.choice(NAMES), "limit": number() % 2**32},
    }
    kind = rng.choice(["sync", "read"] * 5 + list(requests))
    batch.request.CopyFrom(pb.Request(id=1, **{kind: requests[kind]}))
    return batch


def _mutated(rng, wire):
    data = bytearray(wire)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data) or 1)
        data[at : at + rng.choice([0, 1, 1, 1, 4, 999])] = rng.randbytes(
            rng.choice([0, 1, 1, 1, 9])
        )
    return bytes(data)


def _outcome(sessions, session, wire):
    try:
        answers = [
            codec.unframe(pb.Reply, x)[0] for x in replies(sessions, session, wire, session.pieces)
        ]
    except errors.Error as error:
        return type(error).__name__
    return answers[-1].error.kind if answers else ""


def messages(wanted=100_000):
    rng, users = random.Random(0), Users()
    devices = Devices([Device(CpuBackend(1), 16 << 20)])
    sessions = Sessions(devices, Store(devices, users, lease=60), users, lease=60, fusion=True)
    outcomes, slowest = Counter(), 0.0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning), np.errstate():
        for at in range(wanted):
            if at % PER_SESSION == 0:
                sessions.close_all()
                session = sessions.open(Credential(OWNER))
            batch = _made_up(rng) if at % PER_SESSION else _setup()
            batch.sequence = session.acknowledged + 1
            wire = batch.SerializeToString()
            start = time.perf_counter()
            outcomes[_outcome(sessions, session, _mutated(rng, wire) if at % 2 else wire)] += 1
            slowest = max(slowest, time.perf_counter() - start)
    sessions.close_all()
    for stored in sessions.store.page(OWNER, "", "", 4096)[0]:
        sessions.store.delete(Key(OWNER, stored.name))
    faults, left = outcomes.pop("InternalError", 0), devices.default.account.used
    accepted = outcomes.pop("")
    yield Row(
        f"{wanted:,} made-up batches, half of them then mutated",
        f"{outcomes.total():,} errors of {len(outcomes)} classes; slowest {ms(slowest)}",
        f"{accepted:,} had no error to report",
        f"{faults} faults; {left} bytes left",
        "only typed errors",
        (faults, left) == (0, 0) and len(outcomes) > 5,
    )
