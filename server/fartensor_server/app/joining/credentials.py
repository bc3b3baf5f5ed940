"""The token and the certificate that a server makes when it is given none.

They are kept, so that a line that was pasted into a notebook still works after a restart.
"""

import logging
import secrets
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from fartensor_server.app.joining.notices import Pins
from fartensor_server.app.tls import Tls
from fartensor_server.store import places
from fartensor_server.users import private_files
from fartensor_server.users.token_file import read_token

_log = logging.getLogger(__name__)


def kept_token(data_dir: Path | None) -> tuple[str, Path | None]:
    """The token and its file. With nowhere to keep one, a terminal is the only way to tell it."""
    token = secrets.token_hex(24)
    try:
        with _keeping("a token", data_dir, "--token-file or FARTENSOR_TOKEN") as folder:
            path = folder / "token"
            _make_once(path, folder, lambda: private_files.write(path, f"{token}\n".encode()))
            return read_token(path), path
    except OSError as error:
        if not sys.stderr.isatty():
            raise
        _log.warning("%s. The token below is for this run only", error)
        return token, None


def kept_certificate(data_dir: Path | None, hosts: Sequence[str]) -> tuple[Tls, Pins]:
    from fartensor_server.app.joining import certificates  # Slow, and loopback does not need it.

    otherwise = "--tls-cert and --tls-key, or --plaintext"
    with _keeping("a certificate", data_dir, otherwise) as parent:
        folder = parent / "certificate"
        tls = Tls(folder / "cert.pem", folder / "key.pem")
        names = [*hosts, socket.gethostname(), "localhost", "127.0.0.1", "::1"]
        _make_once(tls.cert, parent, lambda: _write(tls, *certificates.make(names)))
    try:
        return tls, certificates.pins_of(tls.load().chain)
    except (OSError, ValueError):
        # Never replaced unasked: every client would have to be given a new pin.
        raise OSError(
            f"the certificate in {str(folder)!r} is damaged or cannot be read; restore that "
            "folder, or delete it to have a new one made, with a new pin"
        ) from None


def _write(tls: Tls, chain: bytes, key: bytes) -> None:
    """The certificate comes last, since it is the sign that both are there."""
    tls.cert.parent.mkdir(exist_ok=True)
    private_files.write(tls.key, key)
    with private_files.replacing(tls.cert, chain) as draft:
        draft.chmod(0o644)  # It is public, and Prometheus reads it as another user.


@contextmanager
def _keeping(what: str, data_dir: Path | None, otherwise: str) -> Iterator[Path]:
    place = ""
    try:
        folder = (data_dir or places.state_directory()).absolute()
        place = f" in {str(folder)!r}"
        yield folder
    except OSError as error:
        raise OSError(
            f"cannot keep {what}{place}: {error.strerror or error}; "
            f"give a writable --data-dir, or {otherwise}"
        ) from None


def _make_once(path: Path, folder: Path, make: Callable[[], None]) -> None:
    """Servers that start together must end up with the same."""
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / "credentials.lock"):
            if not path.exists():
                make()
