"""TLS without files: all who know the token derive one authority, and certify themselves by it."""

from datetime import datetime
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fleetfeed.server.wire.tls import Tls

_AUTHORITY, _TRAINER = "fleetfeed authority", "trainer.fleetfeed"
# Anyone who connects sees a certificate, and can test guesses of the token against it. So each
# guess is made to cost 32 MiB and a fifth of a second. Versions that differ here cannot connect.
_SCRYPT = {"n": 2**15, "r": 8, "p": 3}
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
# No host's clock is outside these. A certificate could not expire usefully anyway, since whoever
# has the token can sign another.
_VALID_FROM, _VALID_UNTIL = datetime(1960, 1, 1), datetime(9999, 12, 31, 23, 59, 59)


@lru_cache(maxsize=1)
def tls_from(token: bytes) -> Tls:
    """The trainer's own key is fresh, and stays in its memory."""
    authority, key = _authority_key(token), ec.generate_private_key(ec.SECP256R1())
    return Tls(
        certificate=_certificate(_TRAINER, key, authority),
        key=key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        authority=_certificate(_AUTHORITY, authority, authority),
        name=_TRAINER,
        mutual=True,
    )


def _authority_key(token: bytes) -> ec.EllipticCurvePrivateKey:
    # More bytes than the order has, so that the remainder is uniform.
    secret = Scrypt(salt=_AUTHORITY.encode(), length=48, **_SCRYPT).derive(token)
    number = int.from_bytes(secret, "big") % (_P256_ORDER - 1) + 1
    return ec.derive_private_key(number, ec.SECP256R1())


def _certificate(
    subject: str, key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey
) -> bytes:
    builder = (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .issuer_name(_name(_AUTHORITY))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(_VALID_FROM)
        .not_valid_after(_VALID_UNTIL)
        .add_extension(x509.BasicConstraints(ca=key is authority, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(_TRAINER)]), critical=False)
    )
    return builder.sign(authority, hashes.SHA256()).public_bytes(Encoding.PEM)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])
