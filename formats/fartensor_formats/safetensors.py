"""safetensors: a JSON header that places each tensor, then their data, with no gaps.

The `safetensors` package wants whole tensors in memory and a file to map, so it cannot stream.
"""

import json  # Neither orjson nor pydantic_core can refuse a key that appears twice.
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple, TypeVar

from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader, checked_spec
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError, DTypeError, FormatError, LimitError, about, quote
from fartensor_protos.limits import MAX_SAFETENSORS_HEADER_BYTES
from fartensor_protos.spec import Spec

_T = TypeVar("_T")

_METADATA = "__metadata__"
# The format has no nameless tensor, so the metadata says that this name was nobody's choice.
_LONE_NAME, _LONE_METADATA = "tensor", {"fartensor": "unnamed"}
_DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
}
_CODES = {name: code for code, name in _DTYPES.items()}


class _Entry(NamedTuple):
    start: int
    end: int
    spec: Spec | DTypeError
    """The error is raised only if the tensor is wanted."""


def read(
    reader: Reader, choose: Callable[[list[str]], Collection[str]] | None = None
) -> tuple[dict[str, Payload], dict[str, Any]]:
    """The tensors and the metadata. The tensors share the stream, so take their chunks in order.

    Of all the names, `choose` gives those that are wanted. The data of the others is passed over.
    """
    entries, metadata = read_entries(reader)
    length = max([x.end for x in entries.values()], default=0)
    chosen = set(choose(list(entries)) if choose else entries)
    wanted = [name for name in entries if name in chosen]
    payloads, offset = {}, 0
    for name in wanted:
        start, end, spec = entries[name]
        if isinstance(spec, DTypeError):
            raise _unsupported(name, spec, entries)
        after = length - end if name == wanted[-1] else 0
        payloads[name] = Payload(spec, _between(reader, start - offset, end - start, after))
        offset = end
    return payloads, metadata


def read_entries(reader: Reader) -> tuple[dict[str, _Entry], dict[str, Any]]:
    """Where each tensor lies after the header, in that order; and the metadata."""
    fields = _read_header(reader)
    metadata = fields.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict):
        raise FormatError(f"its metadata is not an object: {quote(metadata)}")
    entries = {}
    for name, field in fields.items():
        with about(quote(name)):
            entries[name] = _entry(field)

    entries, length = dict(sorted(entries.items(), key=lambda item: item[1][:2])), 0
    for name, (start, end, _) in entries.items():
        if start != length:
            fault = "overlaps the tensor before it" if start < length else "follows a gap"
            raise FormatError(f"{quote(name)} {fault}: it starts at {start}, not {length}")
        length = end
    reader.expect(length, "the data", last=True)
    return entries, metadata


def _unsupported(name: str, error: DTypeError, entries: Mapping[str, _Entry]) -> DTypeError:
    others = [x for x, entry in entries.items() if isinstance(entry.spec, Spec)]
    hint = f"; a key can still choose one of {quote(others)}" if others else ""
    return DTypeError(f"{quote(name)}: {error.reason}{hint}")


def _between(reader: Reader, before: int, count: int, after: int) -> Iterator[bytes]:
    deque(reader.chunks(before), maxlen=0)
    yield from reader.chunks(count)
    deque(reader.chunks(after), maxlen=0)


def chosen_name(names: Sequence[str], key: str | None, option: str) -> str:
    """`key`; with none, the only name. `option` is how the user would give a key."""
    if key is None and len(names) == 1:
        return names[0]
    if not names:
        raise FormatError("it holds no tensors")
    if key is None or key not in names:
        raise ArgumentError(f"it holds the tensors {quote(names)}; choose one with {option}")
    return key


def write(
    stream: IO[bytes], payloads: Mapping[str, Payload], metadata: Mapping[str, str] | None = None
) -> None:
    """Write a file. Every name and dtype is checked before the first byte."""
    # Widest first, so that each tensor is aligned for a program that maps the file.
    ordered = sorted(payloads.items(), key=lambda item: -item[1].spec.dtype.itemsize)
    stream.write(header({name: payload.spec for name, payload in ordered}, metadata))
    for _, payload in ordered:
        for chunk in payload.chunks:
            stream.write(chunk)


def write_lone(stream: IO[bytes], payload: Payload) -> None:
    """Write one tensor that has no name."""
    write(stream, {_LONE_NAME: payload}, _LONE_METADATA)


def unwrapped(named: dict[str, _T], metadata: Mapping[str, Any]) -> _T | dict[str, _T]:
    """The one value of a file that `write_lone` made; of any other, all of them."""
    return named[_LONE_NAME] if is_lone(named, metadata) else named


def is_lone(names: Collection[str], metadata: Mapping[str, Any]) -> bool:
    return metadata == _LONE_METADATA and list(names) == [_LONE_NAME]


def header(specs: Mapping[str, Spec], metadata: Mapping[str, str] | None = None) -> bytes:
    """All that comes before the data of these tensors, in this order."""
    fields: dict[str, object] = {_METADATA: dict(metadata)} if metadata else {}
    offset = 0
    for name, spec in specs.items():
        if name == _METADATA:
            raise ArgumentError(f"safetensors reserves the name {_METADATA!r}")
        if (code := _CODES.get(dtypes.name_of(spec.dtype))) is None:
            raise DTypeError(
                f"{quote(name)}: safetensors cannot hold {spec.dtype}; "
                "use .npy or .npz, or convert it to complex64"
            )
        span = [offset, offset + spec.nbytes]
        fields[name] = {"dtype": code, "shape": spec.shape, "data_offsets": span}
        offset += spec.nbytes
    try:
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(f"a name is not valid Unicode: {error}") from None
    text += b" " * (-len(text) % 8)
    _check_length(len(text))
    return len(text).to_bytes(8, "little") + text


def _read_header(reader: Reader) -> dict[str, Any]:
    length = int.from_bytes(reader.read(8, "the header"), "little")
    _check_length(length)
    text = reader.read(length, "the header")
    try:
        fields = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its header is not valid: {error}") from None
    if not isinstance(fields, dict):
        raise FormatError("its header is not a JSON object")
    return fields


def _check_length(length: int) -> None:
    if length > MAX_SAFETENSORS_HEADER_BYTES:
        raise LimitError(
            f"its header claims {length} bytes; the limit is {MAX_SAFETENSORS_HEADER_BYTES}"
        )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"{quote(key)} appears twice")
        fields[key] = value
    return fields


def _entry(field: object) -> _Entry:
    match field:
        case {"dtype": str(code), "shape": shape, "data_offsets": [int(start), int(end)]}:
            if code not in _DTYPES:
                if end < start:
                    raise FormatError(f"its offsets are {start} and {end}")
                problem = f"dtype {quote(code)} is not supported, only {', '.join(_DTYPES)}"
                return _Entry(start, end, DTypeError(problem))
            spec = checked_spec(shape, dtypes.DTYPES[_DTYPES[code]])
            if end - start != spec.nbytes:
                raise FormatError(
                    f"shape {spec.shape} of {spec.dtype} needs {spec.nbytes} bytes, "
                    f"but its offsets are {start} and {end}"
                )
            return _Entry(start, end, spec)
    raise FormatError(f"{quote(field)} is not a dtype, a shape and two data_offsets")
