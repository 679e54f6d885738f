"""A party's certificate, key and trusted authorities, checked before anything is dialled."""

import ipaddress
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from vfl.errors import InputError
from vfl.job.schema import Tls
from vfl.transport import fitness
from vfl.transport.topology import Endpoint

T = TypeVar("T")


class Credentials(NamedTuple):
    """In PEM form."""

    authorities: bytes
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "<Credentials>"


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_loopback(address: str, cure: str) -> None:
    """For a party without TLS."""
    if not is_loopback(address):
        raise InputError(f"{address} is not on loopback, so {cure}")


def _read(key: str, path: Path, parse: Callable[[bytes], T], expected: str) -> tuple[bytes, T]:
    try:
        data = path.read_bytes()
        return data, parse(data)
    except OSError as error:
        raise InputError(
            f"Cannot read `tls.{key}`, {path}: {error.strerror}. Check the path."
        ) from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"`tls.{key}`, {path}, must hold {expected} in PEM form.") from None


def _names(certificate: x509.Certificate) -> list[str]:
    """As gRPC has it, the common name counts only where there are no alternative names."""
    try:
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return alternatives.value.get_values_for_type(x509.DNSName)
    except x509.ExtensionNotFound:
        common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return [str(attribute.value) for attribute in common]


def load_credentials(tls: Tls, name: str) -> Credentials:
    authorities, trusted = _read("ca", tls.ca, x509.load_pem_x509_certificates, "certificates")
    pem, chain = _read("cert", tls.cert, x509.load_pem_x509_certificates, "a certificate")
    fitness.require_sound(chain, trusted, str(tls.cert))
    own = chain[0]
    key, secret = _read(
        "key", tls.key, lambda data: load_pem_private_key(data, None), "a key without a password"
    )
    if secret.public_key() != own.public_key():
        raise InputError(f"{tls.key} is not the key of {tls.cert}. Use the pair that was issued.")
    if name.lower() not in map(str.lower, _names(own)):
        raise InputError(
            f"{tls.cert} is for {', '.join(_names(own)) or 'no DNS name'}, not for {name}. Use "
            "this party's own certificate, or set its `tls_name` in every party's job."
        )
    return Credentials(authorities, pem, key)


def check_for_endpoint(tls: Credentials, endpoint: Endpoint, warn: Callable[[str], None]) -> None:
    """Requires the uses that the party makes of its certificate, and warns of dead authorities."""
    chain, trusted = map(x509.load_pem_x509_certificates, (tls.certificate, tls.authorities))
    if endpoint.callees:
        fitness.require_use(chain, trusted, "client")
    if endpoint.callers:
        fitness.require_use(chain, trusted, "server")
    for text in fitness.unsound_authorities(trusted)[:3]:
        warn(f"{text} Until then, a peer that it vouches for cannot connect.")
