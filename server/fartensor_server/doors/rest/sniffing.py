"""Telling a body's format. Where raw bytes and text are both likely, the caller has to say."""

import re
from http import HTTPStatus

from fartensor_formats import csv
from fartensor_formats.detect import opening_text, signed_format, text_format
from fartensor_formats.reader import Reader, stream_of
from fartensor_protos.errors import FormatError, quote
from fartensor_server.doors.rest.http.body import Body
from fartensor_server.doors.rest.http.media import (
    FORMAT_OF_TYPE,
    TYPE_OF_FORMAT,
    BodyFormat,
    Format,
)
from fartensor_server.doors.rest.http.problems import with_status
from fartensor_server.doors.rest.models import UploadQuery

_HEAD_BYTES = 256

# A line of printable text with a digit in it, which raw numbers are most unlikely to begin with.
_LINE = re.compile(rb"(?=[^\0]*\d)[\t\r\n -~]+(\n|\Z)")
_NUMBERS = re.compile(r"^(?=.*[0-9])[-+0-9.,;|eE\[\]\t\r ]+$", re.MULTILINE)

_OTHER_FORMATS = {
    b"\xfd7zXZ\0": "compressed by xz",
    b"BZh91AY": "compressed by bzip2",
    b"\x28\xb5\x2f\xfd": "compressed by zstd",
    b"\x89HDF": "HDF5",
    b"PAR1": "Parquet",
}


def stated_format(body: Body) -> Format | None:
    if body.media_type.startswith("multipart/"):
        error = FormatError("a form is not read; send the file itself, as curl's -T does")
        raise with_status(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, error)
    return "json" if body.media_type.endswith("+json") else FORMAT_OF_TYPE.get(body.media_type)


def format_of(body: Body, reader: Reader, query: UploadQuery, fits: bool | None) -> BodyFormat:
    """`fits` is whether raw data would suit the dtype and the shape, if that can be known."""
    head = reader.peek(_HEAD_BYTES)
    if (signed := signed_format(head)) and signed != "npz":
        return signed
    if stated := stated_format(body):
        return stated
    # HTTP libraries call any bytes an octet stream, so that alone does not make them raw.
    octets = body.media_type == TYPE_OF_FORMAT["raw"]
    if fits and octets:
        return "raw"
    opening = opening_text(reader, csv.Options(encoding=query.encoding).encoding)
    text = text_format(opening) if opening else None
    is_written = _LINE.match(head) or (opening and _NUMBERS.search(opening))
    if fits and not is_written:
        return "raw"
    if signed:
        return signed
    for magic, other in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise FormatError(f"it is {other}; send one array as .npy or CSV, perhaps in gzip")
    if not head:
        raise FormatError("it is empty; with curl, send a file by -T FILE")
    typed = query.dtype is not None
    if text and not (typed and (fits or (octets and fits is None))):
        return text
    if not typed:
        raise FormatError(
            f"it is not JSON, CSV, .npy or safetensors: it starts with {quote(head[:12])}; "
            "if it is raw numbers, give ?dtype= and ?shape="
        )
    if is_written and text:
        raise FormatError(f"it may be text or raw numbers; give ?format={text} or ?format=raw")
    if is_written and fits is None:
        raise FormatError("it may be damaged text or raw numbers; if it is raw, give ?format=raw")
    return "raw"


class LineEnds:
    """curl's `-d @FILE` removes them, which makes one row of a whole file. `-T` states no type."""

    def __init__(self, body: Body, reader: Reader) -> None:
        is_sent_as_data = body.from_curl and bool(body.media_type)
        self.may_be_lost = is_sent_as_data and len(reader.peek(2)) > 1
        """As far as `reader` has been read."""
        self.reader = Reader(stream_of(self._read), reader.left)
        self._source = reader

    def _read(self, size: int) -> bytes:
        piece = self._source.read_some(size)
        self.may_be_lost = self.may_be_lost and b"\n" not in piece and b"\r" not in piece
        return piece
