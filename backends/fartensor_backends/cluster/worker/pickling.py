"""Pickles in which ops and dtypes are names, so that they load as the project's own objects."""

import copyreg
import io
import pickle
from functools import lru_cache

from fartensor_protos import dtypes, ops


class _Pickler(pickle.Pickler):
    dispatch_table = {  # noqa: RUF012
        **copyreg.dispatch_table,
        ops.Op: lambda op: (ops.lookup, (op.name,)),
        **{
            type(dtype): lambda dtype: (dtypes.dtype_named, (dtypes.name_of(dtype),))
            for dtype in dtypes.DTYPES.values()
        },
    }


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


@lru_cache(maxsize=1024)
def code_of(bound: ops.Bound) -> bytes:
    """A worker caches its kernels by these bytes."""
    return dumps(bound)
