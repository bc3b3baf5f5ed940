"""NumPy's `.npy`: a header, then one array."""

from io import BytesIO
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from fartensor_formats.detect import pickled
from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader, checked_spec
from fartensor_protos import dtypes
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import DTypeError, FormatError, LimitError, quote
from fartensor_protos.limits import MAX_NPY_HEADER_BYTES
from fartensor_protos.spec import Shape, Spec

# Each version's width of the header length, and its parser. 3.0 is 2.0 with UTF-8 for the names of
# fields, and a dtype with fields is refused however they read.
_VERSIONS = {
    (1, 0): (2, npy_format.read_array_header_1_0),
    (2, 0): (4, npy_format.read_array_header_2_0),
    (3, 0): (4, npy_format.read_array_header_2_0),
}


def read(reader: Reader, *, last: bool = False) -> tuple[Payload, bool]:
    """The array as it lies in the file, and whether that is the transpose of the one meant.

    With `last`, nothing may follow it.
    """
    spec, stored, fortran_order = read_header(reader, last=last)
    chunks = reader.chunks(spec.nbytes)
    if not stored.isnative:
        chunks = (np.frombuffer(chunk, stored).byteswap().tobytes() for chunk in chunks)
    return Payload(spec, chunks), fortran_order


def read_header(reader: Reader, *, last: bool = False) -> tuple[Spec, DType, bool]:
    """As `read`, with the dtype in the file's byte order in place of the data."""
    shape, fortran_order, stored = _read_header(reader)
    spec = checked_spec(shape[::-1] if fortran_order else shape, _supported(stored))
    reader.expect(spec.nbytes, "the data", last=last)
    return spec, stored, fortran_order


def write(stream: IO[bytes], payload: Payload) -> None:
    stream.write(header(payload.spec))
    for chunk in payload.chunks:
        stream.write(chunk)


def header(spec: Spec) -> bytes:
    """All that comes before the data."""
    if dtypes.is_bfloat16(spec.dtype):
        raise DTypeError(
            ".npy and .npz cannot name bfloat16; use .safetensors, or convert it to float32"
        )
    fields = {"descr": spec.dtype.str, "fortran_order": False, "shape": spec.shape}
    buffer = BytesIO()
    npy_format.write_array_header_1_0(buffer, fields)
    return buffer.getvalue()


def _read_header(reader: Reader) -> tuple[Shape, bool, DType]:
    if not reader.peek(npy_format.MAGIC_LEN).startswith(npy_format.MAGIC_PREFIX):
        raise FormatError("it is not a .npy array")
    *_, major, minor = reader.read(npy_format.MAGIC_LEN, "the header")
    if (major, minor) not in _VERSIONS:
        raise FormatError(f".npy version {major}.{minor} is unknown")
    width, parse = _VERSIONS[major, minor]
    # NumPy would read up to 4 GiB of header before it looked at the length.
    prefix = reader.read(width, "the header")
    length = int.from_bytes(prefix, "little")
    if length > MAX_NPY_HEADER_BYTES:
        raise LimitError(f"its header claims {length} bytes; the limit is {MAX_NPY_HEADER_BYTES}")
    text = reader.read(length, "the header")
    try:
        return parse(BytesIO(prefix + text))
    except Exception as error:  # NumPy lets through whatever Python's tokenizer and parser raise.
        raise FormatError(f"its header is not valid: {quote(text.strip())}") from error


def _supported(stored: DType) -> DType:
    if stored.hasobject:
        raise pickled("it holds Python objects")
    if stored.names is not None:
        raise DTypeError("structured dtypes are not supported; save each field as its own array")
    if stored == np.dtype("V2"):
        raise DTypeError(
            "its dtype is two untyped bytes, which is what numpy.save makes of bfloat16; save it "
            "as safetensors or float32, or use asarray(numpy.load(file).view(bfloat16))"
        )
    return dtypes.as_dtype(stored)
