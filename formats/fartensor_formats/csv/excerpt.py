"""A file's bytes in pieces of whole lines, of which enough are kept to try options on."""

from collections import deque
from collections.abc import Iterator

from fartensor_formats.reader import Reader
from fartensor_protos.errors import Error
from fartensor_protos.limits import CSV_BLOCK_BYTES, KIB, MIB

_TOP_BYTES = MIB
_LONGEST_PIECE = 512 * KIB


class Excerpt:
    """The top of the file, and the last pieces that were read. A pipe cannot be read again."""

    def __init__(self, reader: Reader) -> None:
        self.has_gap = False
        """Whether rows are left out in the middle, so that those below have other numbers."""
        self.is_broken = False
        """Whether the stream itself failed, which no option helps."""
        self._reader = reader
        self._top: list[bytes] = []
        self._room = _TOP_BYTES
        self._latest: deque[bytes] = deque(maxlen=2)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in pieces(self._reader):
                self._keep(piece)
                yield piece
        except Error:
            self.is_broken = True
            raise

    def finish(self) -> tuple[bytes, bool]:
        """Read on until the top is full. Gives the excerpt, and whether it is the whole file."""
        rest = iter(self)
        while self._room > 0 and next(rest, None):
            pass
        is_whole = not (self.has_gap or self._reader.peek(1))
        return b"".join([*self._top, *self._latest]), is_whole

    def _keep(self, piece: bytes) -> None:
        if self._room > 0:
            self._top.append(piece)
            self._room -= len(piece)
        else:
            self.has_gap |= len(self._latest) == self._latest.maxlen
            self._latest.append(piece)


def pieces(reader: Reader) -> Iterator[bytes]:
    """Each ends with a row, unless that is very long. So any of them can be left out."""
    size = CSV_BLOCK_BYTES
    while data := reader.peek(size):
        end = len(data) if len(data) < size else _end_of_rows(data)
        if end or size >= _LONGEST_PIECE:
            yield reader.read(end or size, "the text")
            size = CSV_BLOCK_BYTES
        else:
            size *= 2


def _end_of_rows(data: bytes) -> int:
    """Where the last line ends, or if that is within quotes, the last one that is not."""
    mark = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(mark, 0, -3) + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    while quotes % 2 and end:
        start = data.rfind(mark, 0, end - 1) + 1
        end, quotes = start, quotes - data.count(b'"', start, end)
    end = end or last
    # In a wide encoding, the line end may have more bytes.
    return end + next((-end % n for n in (4, 2) if data.startswith(bytes(-end % n), end)), 0)
