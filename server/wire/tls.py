"""A trainer's TLS files, checked before use: gRPC reports a bad one only as a closed socket."""

import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fleetfeed.errors import ConfigError


@dataclass(frozen=True)
class Tls:
    certificate: bytes = field(repr=False)
    key: bytes = field(repr=False)
    authority: bytes = field(repr=False)
    name: str  # Every trainer's certificate is valid for it.
    mutual: bool

    @property
    def authority_name(self) -> str:
        return f"[{self.name}]" if ":" in self.name else self.name


def load_tls(cert: str, key: str, ca: str, name: str, mutual: bool) -> Tls:
    contents = _read("tls_cert", cert), _read("tls_key", key), _read("tls_ca", ca)
    server, client = (
        ssl.SSLContext(protocol) for protocol in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT)
    )
    server.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
    for context in server, client:
        try:
            # The empty password keeps OpenSSL from prompting for one.
            context.load_cert_chain(cert, key, password="")
        except ssl.SSLError as error:
            raise ConfigError(
                f"tls_cert {cert} and tls_key {key} are not a PEM certificate and its unencrypted "
                f"key: {error.reason or error}"
            ) from None
        try:
            context.load_verify_locations(ca)
        except ssl.SSLError:
            raise ConfigError(f"tls_ca {ca} holds no PEM certificate") from None
    try:
        _shake_hands(server, client, name)
    except (ssl.SSLError, ValueError) as error:
        raise ConfigError(
            f"the certificate {cert} would be refused by a peer that trusts {ca} and expects the "
            f"name {name!r} (tls_name): {getattr(error, 'verify_message', error)}"
        ) from None
    if not _suits_grpc(contents[0]):
        raise ConfigError(
            "gRPC cannot use tls_cert, tls_key and tls_ca, though they fit each other. Make them "
            "with RSA, P-256 or P-384 keys: it does not take Ed25519, Ed448, P-521 or RSA-PSS"
        )
    return Tls(*contents, name, mutual)


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {setting} {path}: {error.strerror}") from None


def _suits_grpc(certificate: bytes) -> bool:
    from cryptography import x509  # It is slow to import, and most programs have no TLS files.

    own = x509.load_pem_x509_certificate(certificate)
    curve = getattr(own.public_key(), "curve", None)
    is_rsa = own.public_key_algorithm_oid == x509.PublicKeyAlgorithmOID.RSAES_PKCS1_v1_5
    return is_rsa or bool(curve and curve.name in ("secp256r1", "secp384r1"))


def _shake_hands(server: ssl.SSLContext, client: ssl.SSLContext, name: str) -> None:
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=name), server.wrap_bio(up, down, True)
    for end in ends * 3:  # No version of TLS needs more round trips.
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
