"""A pin: 44 characters with which a client trusts one server's certificate, and no other.

gRPC has no hook for comparing a fingerprint; it only checks a chain against root certificates. So a
server signs its certificate with a root key that it then throws away, and the pin is that key's
public half. A root is trusted for its name and key, not for its own signature, so the client can
build one from the pin. The check is then part of every handshake, whatever route it takes.
"""

import base64
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

SERVER_NAME = "fartensor"
"""Every pinned certificate lists it, and a client asks for it in place of the host's name."""

_CURVE = ec.SECP256R1()
# No clock can be wrong enough to fall outside. The end is RFC 5280's way to say that there is none.
_VALIDITY = datetime(1970, 1, 2, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(_CURVE)


def pin_of(root: ec.EllipticCurvePublicKey) -> str:
    point = root.public_bytes(
        serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
    )
    return base64.urlsafe_b64encode(point).decode()


def trusted_root(pin: str) -> bytes:
    """The PEM certificate that a pin stands for. Raises `ValueError` if it is no pin."""
    point = base64.b64decode(pin, b"-_", validate=True)
    return root_certificate(ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, point), new_key())


def root_certificate(root: ec.EllipticCurvePublicKey, signer: ec.EllipticCurvePrivateKey) -> bytes:
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return _signed(
        _issued_by(root, _name_of(root), root)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True),
        signer,
    )


def server_certificate(
    key: ec.EllipticCurvePublicKey, names: list[x509.GeneralName], root: ec.EllipticCurvePrivateKey
) -> bytes:
    """`names` are for clients that check a name, as they do when given the root as a file."""
    listed = x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME), *names])
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    return _signed(
        _issued_by(root.public_key(), SERVER_NAME, key)
        .add_extension(listed, critical=False)
        .add_extension(usage, critical=False),
        root,
    )


def _name_of(root: ec.EllipticCurvePublicKey) -> str:
    """Roots differ in name, since browsers and trust stores confuse those that do not."""
    return f"fartensor {pin_of(root)}"


def _issued_by(
    root: ec.EllipticCurvePublicKey, subject: str, key: ec.EllipticCurvePublicKey
) -> x509.CertificateBuilder:
    issuer, named = (
        x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        for name in (_name_of(root), subject)
    )
    return (
        x509.CertificateBuilder()
        .issuer_name(issuer)
        .subject_name(named)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(_VALIDITY[0])
        .not_valid_after(_VALIDITY[1])
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(root), critical=False)
    )


def _signed(draft: x509.CertificateBuilder, signer: ec.EllipticCurvePrivateKey) -> bytes:
    return draft.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
