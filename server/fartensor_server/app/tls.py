"""The certificate and key of both doors."""

import ssl
from pathlib import Path
from typing import NamedTuple


class Tls(NamedTuple):
    cert: Path
    key: Path

    def check(self) -> None:
        """Raise `OSError` with the cause, which gRPC would not give."""
        for flag, path in zip(("--tls-cert", "--tls-key"), self, strict=True):
            try:
                path.read_bytes()
            except OSError as error:
                raise OSError(f"cannot read {flag} {str(path)!r}: {error.strerror}") from None
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self, password=lambda: "")
        except ssl.SSLError as error:
            mismatch = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            raise OSError(
                "--tls-key is not the key of --tls-cert"
                if mismatch
                else "--tls-cert and --tls-key must be PEM, and the key must have no passphrase"
            ) from None
