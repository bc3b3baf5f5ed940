"""Named tensors that outlive sessions and, with a data directory, the server."""

from fartensor_server.store.catalog import Store, Totals, Value
from fartensor_server.store.directory import Directory
from fartensor_server.store.shares import Key

__all__ = ["Directory", "Key", "Store", "Totals", "Value"]
