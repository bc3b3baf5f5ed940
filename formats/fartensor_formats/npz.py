"""NumPy's `.npz`: a zip archive of `.npy` files. No name in it is ever used as a path."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from fartensor_formats import npy
from fartensor_formats.detect import pickled
from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader
from fartensor_protos.errors import ArgumentError, Error, FormatError, about, quote
from fartensor_protos.limits import MAX_NPZ_NAME_BYTES

_ENCRYPTED = 0x1
_NAME_RULE = f"printable, at most {MAX_NPZ_NAME_BYTES} bytes, with no '..' part"


class Index:
    """An archive's members, under NumPy's names for them. It does not own the stream."""

    def __init__(self, stream: IO[bytes]) -> None:
        if not stream.seekable():
            raise FormatError("it is a .npz archive, which cannot be read without seeking")
        with _refusing_damage():
            self._zip = ZipFile(stream)
        self.members = _by_name([x for x in self._zip.infolist() if not x.filename.endswith("/")])

    def find(self, name: object) -> ZipInfo | None:
        """The member of that name, which as in NumPy may keep its `.npy`."""
        if not isinstance(name, str):
            return None
        return self.members.get(name) or self.members.get(name.removesuffix(".npy"))

    @contextmanager
    def open(self, member: ZipInfo) -> Iterator[tuple[Payload, bool]]:
        """What `npy.read` gives for a member. Its chunks are to be taken within the block."""
        with _refusing_damage(), self.stream(member) as stream:
            # The checksum is compared only when the member's last byte is read.
            yield npy.read(Reader(stream, member.file_size), last=True)

    def stream(self, member: ZipInfo) -> IO[bytes]:
        if member.flag_bits & _ENCRYPTED:
            raise FormatError("it is encrypted")
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            # zipfile expands the others with no bound on memory.
            raise FormatError("it is compressed by a method other than deflate")
        if member.header_offset < 0:
            raise FormatError("the archive is damaged: this member lies before its start")
        return self._zip.open(member)


def write(stream: IO[bytes], payloads: Mapping[str, Payload], *, compress: bool = False) -> None:
    """Write an archive. Every name and dtype is checked before the first byte."""
    for name, payload in payloads.items():
        with about(quote(name)):
            if not _is_plain(name):
                raise ArgumentError(f"a name must be {_NAME_RULE}")
            npy.header(payload.spec)
    with ZipFile(stream, "w", ZIP_DEFLATED if compress else ZIP_STORED) as archive:
        for name, payload in payloads.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write(member, payload)


def _by_name(files: list[ZipInfo]) -> dict[str, ZipInfo]:
    if files and not any(file.filename.endswith(".npy") for file in files):
        if any(file.filename.endswith(".pkl") for file in files):
            raise pickled("it is a zipped pickle, as torch.save writes")
        raise FormatError(
            "it is a zip archive with no .npy file in it; unpack it, or if it is a spreadsheet, "
            "save it as CSV"
        )
    members = {}
    for file in files:
        name = file.orig_filename.removesuffix(".npy")  # `filename` is cut short at a NUL.
        if name in members:
            raise FormatError(f"it has two members named {quote(name)}")
        members[name] = file
    return members


def _is_plain(name: str) -> bool:
    """Whether a zip file can hold the name, and `unzip` would keep it within its folder."""
    escapes = ".." in name.replace("\\", "/").split("/")  # `unzip` drops a leading slash.
    return name.isprintable() and len(name.encode()) <= MAX_NPZ_NAME_BYTES and not escapes


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except Error:
        raise  # Some of ours are also builtins that zipfile raises.
    except (BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError, zlib.error) as error:
        raise FormatError(f"the archive is truncated or damaged: {quote(error)}") from None
