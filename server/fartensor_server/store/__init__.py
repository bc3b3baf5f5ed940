"""Named tensors that outlive sessions and, unless it is told otherwise, the server."""

from fartensor_server.store.catalog import Store, Totals, Value
from fartensor_server.store.directory import Directory
from fartensor_server.store.shares import Key

__all__ = ["Directory", "Key", "Store", "Totals", "Value"]
