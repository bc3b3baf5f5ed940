"""Named tensors that outlive sessions and, with a data directory, the server."""

from fartensor_server.store.catalog import Key, Store, Totals, Value
from fartensor_server.store.directory import Directory

__all__ = ["Directory", "Key", "Store", "Totals", "Value"]
