"""The `cluster` device, on Dask distributed. Importing this package does not import Dask.

An op goes from `kernels`, which says it in `tiles` of `arrays`, through `graph`, which bundles
their `chunks` into tasks, and over the `connection`. What the tasks run is in `worker`.
"""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from fartensor_backends.interface import Backend, NoDeviceError, Options, Plugin

__all__ = ["plugin"]

_LOCAL = re.compile(r"local(?::([1-9]\d{0,2}))?")
_ADDRESS = re.compile(r"(?!local:)(\w+://)?(\[[^]]+]|[^:/\s]+):\d{1,5}")


def _open(options: Options) -> Sequence[Backend[Any]]:
    if options.dask is None:
        raise NoDeviceError("the server was started without --dask")
    local = _LOCAL.fullmatch(options.dask)
    if not (local or _ADDRESS.fullmatch(options.dask)):
        raise NoDeviceError(
            f"--dask {options.dask!r} is not local, local:WORKERS or an address such as "
            "tcp://scheduler:8786"
        )
    if find_spec("distributed") is None:
        raise NoDeviceError("Dask is not installed; install fartensor's extra dask")
    from fartensor_backends.cluster.backend import ClusterBackend
    from fartensor_backends.cluster.local import LocalCluster

    scheduler = LocalCluster(int(local[1] or 0)) if local else options.dask
    return [ClusterBackend(scheduler, options.dask_chunk)]


plugin = Plugin(interface=1, open=_open)
