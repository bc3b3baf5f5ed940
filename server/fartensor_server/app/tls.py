"""The certificate and key of both doors, which may be renewed while the server runs."""

import logging
import ssl
import threading
from pathlib import Path
from typing import NamedTuple

from fartensor_server.doors.listening import Identity
from fartensor_server.users import private_files

_log = logging.getLogger(__name__)
_CURVES = ("secp256r1", "secp384r1")


class Tls(NamedTuple):
    cert: Path
    key: Path

    def load(self) -> Identity:
        """Raises `OSError` with the cause, which gRPC would not give."""
        contents = []
        for flag, path in zip(("--tls-cert", "--tls-key"), self, strict=True):
            try:
                contents.append(path.read_bytes())
            except OSError as error:
                raise OSError(f"cannot read {flag} {str(path)!r}: {error.strerror}") from None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self, password=lambda: "")
        except ssl.SSLError as error:
            mismatch = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            raise OSError(
                "--tls-key is not the key of --tls-cert"
                if mismatch
                else "--tls-cert and --tls-key must be PEM, and the key must have no passphrase"
            ) from None
        _check_kind_of_key(contents[1])
        return Identity(context, *contents)


def _check_kind_of_key(pem: bytes) -> None:
    """gRPC takes a key of any other kind too, and then fails every handshake."""
    # A server without TLS starts sooner without these.
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    key = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    is_curve = isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES
    if not (is_curve or isinstance(key, rsa.RSAPrivateKey)):
        raise OSError("--tls-key must be RSA, or ECDSA on P-256 or P-384, which gRPC can serve")


class Renewals:
    """Follows the files. A renewal writes one and then the other, so a bad pair is passed over."""

    def __init__(self, tls: Tls) -> None:
        self._tls, self._lock = tls, threading.Lock()
        self._stamps = list(map(private_files.stamp, tls))
        self._identity = tls.load()

    def current(self) -> Identity:
        with self._lock:
            stamps, last = list(map(private_files.stamp, self._tls)), self._stamps
            self._stamps = stamps
            try:
                if stamps != last:
                    self._identity = self._tls.load()
                    _log.info("read the certificate from %s", self._tls.cert)
            except OSError as error:
                _log.error("%s; keeping the certificate as it was", error)
            return self._identity
