"""Telling a body's format. Where raw bytes and text are both likely, the caller has to say."""

import re
from http import HTTPStatus

from fartensor_protos.errors import FormatError, quote
from fartensor_protos.formats.detect import signed_format, text_format
from fartensor_protos.formats.reader import Reader
from fartensor_server.rest.body import Body
from fartensor_server.rest.media import FORMAT_OF_TYPE, TYPE_OF_FORMAT, Format
from fartensor_server.rest.problems import with_status

_HEAD_BYTES = 256
_CURLS_DEFAULT = "application/x-www-form-urlencoded"

# A line of printable text with a digit in it, which raw numbers are most unlikely to begin with.
_LINE = re.compile(rb"(\xef\xbb\xbf)?(?=[^\0]*\d)[\t\r\n -~]+(\n|\Z)|\xff\xfe|\xfe\xff")

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, such as .npz or .xlsx",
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


def format_of(body: Body, reader: Reader, *, typed: bool, fits: bool | None) -> Format:
    """`typed` is whether a dtype is given; `fits`, whether raw data would suit a given shape."""
    head = reader.peek(_HEAD_BYTES)
    if (signed := signed_format(head)) and signed != "npz":
        return signed
    if stated := stated_format(body):
        return stated
    # HTTP libraries call any bytes an octet stream, so that alone does not make them raw.
    octets = body.media_type == TYPE_OF_FORMAT["raw"]
    if fits and (octets or not _LINE.match(head)):
        return "raw"
    for magic, other in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise FormatError(f"it is {other}; send one array as .npy or CSV, perhaps in gzip")
    if not head:
        raise FormatError("it is empty; with curl, send a file by -T FILE")
    text = text_format(reader)
    if text and not (typed and (fits or (octets and fits is None))):
        return text
    if not typed:
        raise FormatError(
            f"it is not JSON, CSV, .npy or safetensors: it starts with {quote(head[:12])}; "
            "if it is raw numbers, give ?dtype= and ?shape="
        )
    if _LINE.match(head) and (text or fits is None):
        raise FormatError(f"it may be text or raw numbers; give ?format={text or 'csv'} or raw")
    return "raw"


def check_line_ends(body: Body, text: bytes, kind: Format) -> None:
    """curl's `-d @FILE` removes line ends, which makes one row, or one number, of a whole file."""
    if not body.from_curl or len(text) < 2 or b"\n" in text or b"\r" in text:
        return
    if kind == "csv" or (body.media_type == _CURLS_DEFAULT and re.fullmatch(rb"[-\d.eE+]+", text)):
        raise FormatError(
            "it has no line end, and curl's -d removes them from a file; use -T or --data-binary, "
            "or give ?shape= if the body is as it was meant"
        )
