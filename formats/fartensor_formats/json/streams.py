"""JSON of any length, parsed a window at a time.

The parser holds the GIL, and its values take several times the memory of their text. So a long list
is cut at its commas into runs, each of which is parsed alone, and kept compactly if it is data.
"""

import marshal
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np

from fartensor_formats.json.documents import Place, invalid, parsed, too_deep, unwrapped
from fartensor_formats.pile import Hold, unlimited
from fartensor_formats.reader import Reader
from fartensor_formats.text import decode_pieces
from fartensor_protos import limits
from fartensor_protos.errors import LimitError
from fartensor_protos.sizes import format_size

WINDOW_BYTES = 64 * limits.KIB

_MAX_DEPTH = 2 * limits.MAX_RANK
_SPACE = b" \t\r\n"
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^\s,:\]}]*+', re.DOTALL)
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_DEPTHS = bytes(1 if x in b"[{" else 255 if x in b"]}" else 0 for x in range(256))
_COUNTED = (
    (b",", "values", limits.MAX_JSON_VALUES),
    (b"[", "lists", limits.MAX_JSON_LISTS),
    (b"{", "objects", limits.MAX_JSON_FIELDS),
    (b":", "fields", limits.MAX_JSON_FIELDS),
)
# What each mark stands for in memory: as Python's objects, and as an element of the final array.
_OBJECT_BYTES = {b",": 40, b"[": 72, b"{": 192, b":": 64}
_ELEMENT_BYTES = 8


class LongList:
    """A list of data that is too long to be kept as Python's objects."""

    def __init__(self) -> None:
        self._runs: list[bytes | list[Any]] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return "[...]"

    def add(self, run: list[Any], *, is_plain: bool) -> int:
        """Gives the bytes that it takes. A run that is not plain is one item, itself long."""
        self._length += len(run)
        self._runs.append(marshal.dumps(run, 2) if is_plain else run)
        return len(self._runs[-1])

    def runs(self) -> Iterator[list[Any]]:
        return (marshal.loads(x) if isinstance(x, bytes) else x for x in self._runs)


def parse(data: bytes, encoding: str | None = None) -> Any:
    return parse_from(Reader(BytesIO(data)), encoding)


def parse_from(
    reader: Reader, encoding: str | None, hold: Hold = unlimited, *, is_data: bool = True
) -> Any:
    """A document, which may have comments or a fence around it.

    A long list is a `LongList` if it is in a field `data`, or if the whole document `is_data`.
    """
    text = _Text(reader, encoding)
    if len(whole := text.peek(WINDOW_BYTES + 1)) <= WINDOW_BYTES:
        return parsed(whole.rstrip().rstrip(b"`") if text.is_fenced else whole, Place())
    document = _value(text, hold, is_data, 0)
    if text.skip(_SPACE + b"`" * text.is_fenced):
        raise invalid("trailing characters", text.place)
    return document


class _Text:
    """As UTF-8, whatever it came in."""

    def __init__(self, reader: Reader, encoding: str | None) -> None:
        head = reader.read_some(limits.CSV_ENCODING_BYTES)
        if not head[-1:].isascii():  # Part of a character alone would not look like UTF-8.
            head += reader.read_some(3)
        self._pieces = decode_pieces(
            head, iter(lambda: reader.read_some(WINDOW_BYTES), b""), encoding
        )
        opening, self.is_fenced = unwrapped(next(self._pieces, ""))
        self.place, self._ahead = Place(), opening.encode()
        self._counts = [0] * len(_COUNTED)

    def peek(self, count: int) -> bytes:
        while len(self._ahead) < count and (piece := next(self._pieces, "")):
            self._ahead += piece.encode()
        return self._ahead[:count]

    def take(self, count: int) -> bytes:
        taken, self._ahead = self._ahead[:count], self._ahead[count:]
        lines = taken.count(b"\n") if b"\n" in taken else 0
        self.place = self.place.within(1 + lines, len(taken) - taken.rfind(b"\n"))
        for at, (mark, what, most) in enumerate(_COUNTED):
            self._counts[at] += _count(taken, mark)
            if self._counts[at] > most:
                raise LimitError(f"the JSON has too many {what}; the limit is {most}, so send .npy")
        return taken

    def skip(self, marks: bytes = _SPACE) -> bytes:
        """Pass any of these. Gives the next byte, which stays, or nothing at the end."""
        while (first := self.peek(1)) and first in marks:
            window = self.peek(WINDOW_BYTES)
            self.take(len(window) - len(window.lstrip(marks)))
        return first

    def expect(self, marks: bytes, fault: str) -> bytes:
        if not (first := self.skip()) or first not in marks:
            raise invalid(fault if first else "EOF while parsing", self.place)
        return self.take(1)


def _count(text: bytes, mark: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == mark[0])) if mark in text else 0


def _value(text: _Text, hold: Hold, is_data: bool, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise too_deep()
    if text.skip() in (b"[", b"{"):
        return _container(text, hold, is_data, depth)
    for most in (WINDOW_BYTES, limits.MAX_JSON_ITEM_BYTES + 1):
        found = _SCALAR.match(text.peek(most))
        if found and found.end() < most - 1:
            hold(found.end())
            start = text.place
            return parsed(text.take(found.end() or 1), start)
    raise LimitError(
        f"the JSON has a string or a number of over {format_size(limits.MAX_JSON_ITEM_BYTES)}"
    )


def _container(text: _Text, hold: Hold, is_data: bool, depth: int) -> Any:
    opener = text.take(1)
    closer = b"]" if opener == b"[" else b"}"
    whole: Any = {} if opener == b"{" else LongList() if is_data else []
    if text.skip() == closer:
        text.take(1)
        return whole
    while True:
        first, start = text.skip(), text.place
        if first in (b",", closer):
            raise invalid("trailing comma" if first == closer else "expected value", start)
        if end := _end_of_run(text.peek(WINDOW_BYTES)):
            given = text.take(end)
            run = parsed(opener + given + closer, start._replace(column=start.column - 1))
        elif opener == b"[":
            given, run = b"", [_value(text, hold, is_data, depth + 1)]
        else:
            if first != b'"':
                raise invalid("key must be a string" if first else "EOF while parsing", start)
            key = _value(text, hold, False, depth + 1)
            text.expect(b":", "expected `:`")
            given, run = b"", {key: _value(text, hold, key == "data", depth + 1)}
        if isinstance(whole, LongList):
            hold(whole.add(run, is_plain=bool(given)) + _ELEMENT_BYTES * _count(given, b","))
        else:
            hold(len(given) + sum(n * _count(given, mark) for mark, n in _OBJECT_BYTES.items()))
            (whole.update if opener == b"{" else whole.extend)(run)
        if text.expect(b"," + closer, f"expected `,` or `{closer.decode()}`") == closer:
            return whole


def _end_of_run(window: bytes) -> int:
    """Where the last whole item of a container ends, in a window that starts with one; or 0."""
    if b'"' in window:
        codes = np.frombuffer(_ESCAPE.sub(b"__", window), np.uint8)
        window = np.where(np.logical_xor.accumulate(codes == ord('"')), 0, codes).tobytes()
    if not any(mark in window for mark in b"[]{}"):
        return max(window.rfind(b","), 0)
    steps = np.frombuffer(window.translate(_DEPTHS), np.int8)
    places = np.flatnonzero(steps != 0)
    depths = np.cumsum(steps[places])
    if (depths < 0).any():
        return int(places[(depths < 0).argmax()])
    # An item that is still open begins at the bracket after the last that closed one.
    closed = np.flatnonzero(depths == 0)
    following = int(closed[-1]) + 1 if closed.size else 0
    start = int(places[following - 1]) + 1 if following else 0
    stop = int(places[following]) if following < places.size else len(window)
    return max(window.rfind(b",", start, stop), start)
