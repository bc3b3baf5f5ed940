"""Messages, as a client that has only the .proto would make them."""

from fartensor_protos.v1 import service_pb2 as pb

FREE, FILL, FIRST_CALL = range(3)
DTYPES = ["bool", *[f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


def packed(words):
    data = bytearray()
    for word in words:
        while word >= 0x80:
            data.append(word & 0x7F | 0x80)
            word >>= 7
        data.append(word)
    return bytes(data)


def view(shape, strides, offset=0, dtype="float64"):
    """The words that follow a handle."""
    words = [1 + DTYPES.index(dtype) + 16 * len(shape), offset]
    for length, stride in zip(shape, strides, strict=True):
        words += length, 2 * stride if stride >= 0 else -2 * stride - 1
    return words


def value(x):
    if isinstance(x, tuple):
        return {"tuple": {"items": [value(item) for item in x]}}
    kinds = {bool: "flag", int: "integer", float: "real", str: "text"}
    return {} if x is None else {kinds[type(x)]: x}


def call(op, tensors=0, results=1, device="cpu", writes=False, scalars=(), **params):
    return pb.Call(
        op=op,
        device=device,
        tensors=tensors,
        results=results,
        writes=writes,
        scalars=[{"position": position, "dtype": dtype} for position, dtype in scalars],
        params=[{"name": name, "value": value(x)} for name, x in params.items()],
    ).SerializeToString()
