"""Makes a server's certificate, and reads from one what clients must be told."""

import base64
import hashlib
import ipaddress
from collections.abc import Iterable
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from fartensor_protos import pinning
from fartensor_server.app.joining.notices import Pins


def make(hosts: Iterable[str]) -> tuple[bytes, bytes]:
    """A PEM chain and its key. The root's key is not kept, so the root vouches for nothing else."""
    root, key = pinning.new_key(), pinning.new_key()
    names = [_general_name(host) for host in dict.fromkeys(hosts) if host and host.isascii()]
    chain = pinning.server_certificate(key.public_key(), names, root)
    chain += pinning.root_certificate(root.public_key(), root)
    return chain, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def pins_of(chain: bytes) -> Pins:
    """Raises `ValueError` unless the chain is one that `make` gave."""
    own, root = x509.load_pem_x509_certificates(chain)
    if not isinstance(root_key := root.public_key(), ec.EllipticCurvePublicKey):
        raise ValueError("its root has another kind of key")
    key = own.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return Pins(
        url=pinning.pin_of(root_key),
        curl="sha256//" + base64.b64encode(hashlib.sha256(key).digest()).decode(),
        browser=own.fingerprint(hashes.SHA256()).hex(),
    )


def hosts_of(chain: bytes) -> list[str]:
    """The names and addresses that a certificate is for, less its wildcards."""
    with suppress(ValueError, x509.ExtensionNotFound):
        extensions = x509.load_pem_x509_certificate(chain).extensions
        listed = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        hosts = [str(x.value) for x in listed if isinstance(x, x509.DNSName | x509.IPAddress)]
        return [host for host in hosts if "*" not in host]
    return []


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
