"""One tensor on its way into or out of a file."""

from collections.abc import Iterable
from typing import NamedTuple

from fartensor_protos.spec import Spec


class Payload(NamedTuple):
    """A spec, and data that is fetched only as it is iterated, once."""

    spec: Spec
    chunks: Iterable[bytes | memoryview]
    """The elements, row-major and in native byte order."""
