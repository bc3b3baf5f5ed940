"""Messages, as a client that has only the .proto would make them."""

from fartensor_protos.v1 import service_pb2 as pb

FREE, FILL, STRETCH, FIRST_CALL = range(4)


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
