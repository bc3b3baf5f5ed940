from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from fartensor_protos import codec, command_codec, scalars
from fartensor_protos.call_codec import decode_call, encode_call
from fartensor_protos.chunks import blocks
from fartensor_protos.commands import Call, Fill, Part
from fartensor_protos.errors import ArgumentError
from fartensor_protos.sizes import format_size, parse_size
from fartensor_protos.spec import Layout, Spec
from fartensor_protos.v1 import service_pb2 as pb
from tests.support.oracle import ALL_DTYPES

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=4).map(tuple),
    max_leaves=12,
)


@given(VALUES, st.sampled_from(ALL_DTYPES))
def test_calls_round_trip_with_their_exact_types(value, dtype):
    call = Call("add", "cpu", 1, ((1, dtype),), (("name", value),), writes=True, results=0)
    assert repr(astuple(decode_call(encode_call(call)))) == repr(astuple(call))


@pytest.mark.parametrize("length", [0, 1, 127, 128, 16383, 16384, 3 << 20])
def test_the_hand_written_framing_is_protobufs_own(length):
    data = bytes(range(256)) * (length // 256) + bytes(length % 256)
    wire = codec.frame(pb.Reply(request=5), [data[:1], memoryview(data)[1:]])
    assert wire == pb.Reply(data=data, request=5).SerializeToString()
    data_last = pb.Reply(request=5).SerializeToString() + pb.Reply(data=data).SerializeToString()
    for encoding in (wire, data_last):
        reply, found = codec.unframe(pb.Reply, encoding)
        assert (reply.request, found) == (5, data)


def test_batches_round_trip():
    add = Call("add", "cpu", 1, ((1, np.dtype("int16")),))
    part = Part(2, Spec((3, 2), np.dtype("int16")), Layout((-4, 2), 300))
    sent = [(add, 9, [1, 2], b"ab"), 1, Fill(2, 4, b"xyz")]
    sent.append((add, 9, [part, 2**64 - 1], b"cd"))
    wire = b"".join(codec.batch_in_pieces(3, command_codec.encode(sent), None))
    batch, data = codec.unframe(pb.Batch, wire)
    first, *others, last = command_codec.decode(codec.code_in(batch, data))
    assert (batch.sequence, len(batch.calls)) == (3, 1)
    assert [first[1:], *others, last[1:]] == [sent[0][1:], *sent[1:-1], sent[-1][1:]]


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
@given(value=st.booleans() | st.integers(-(2**65), 2**65) | st.floats())
def test_scalars_convert_as_numpy_does(dtype, value):
    try:
        with np.errstate(all="ignore"):
            expected = np.array(float(value) if dtype.kind == "V" else value, dtype)
    except (OverflowError, ValueError) as error:
        with pytest.raises(type(error)):
            scalars.packer(dtype)(value)
    else:
        unpacked = scalars.unpack(scalars.packer(dtype)(value), dtype)
        assert unpacked.tobytes() == expected.tobytes() or value != value


@given(npst.array_shapes(min_dims=0, min_side=0, max_dims=4), st.integers(1, 50))
def test_blocks_cover_an_array_once_in_order(shape, most):
    array = np.arange(int(np.prod(shape))).reshape(shape)
    pieces = [array[block].ravel().tolist() for block in blocks(shape, most)]
    assert all(0 < len(piece) <= most for piece in pieces)
    assert [value for piece in pieces for value in piece] == list(range(array.size))


def test_sizes():
    texts = ["12", "8GiB", "8Gi", "1.5 kb", "500MB", "2g"]
    assert list(map(parse_size, texts)) == [12, 8 << 30, 8 << 30, 1500, 5 * 10**8, 2 * 10**9]
    assert list(map(format_size, [0, 1023, 1536, 8 << 30])) == ["0 B", "1023 B", "1.5 KiB", "8 GiB"]
    for text in ("", "-1", "GiB", "8 gigs"):
        with pytest.raises(ArgumentError, match="is not a size"):
            parse_size(text)
