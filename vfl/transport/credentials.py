"""What a party proves its name with, and where it may do without. `tls` loads and checks them."""

import ipaddress
from functools import lru_cache
from typing import NamedTuple

from vfl.errors import InputError


class Credentials(NamedTuple):
    """In PEM form."""

    authorities: bytes
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "<Credentials>"

    def as_text(self) -> list[str]:
        """For the order of a child process."""
        return [each.decode("latin-1") for each in self]

    @classmethod
    def from_text(cls, texts: list[str]) -> "Credentials":
        return cls(*(each.encode("latin-1") for each in texts))


def fingerprint_of(chain: bytes) -> str:
    """The SHA-256 of the first certificate, as OpenSSL and browsers show it."""
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    return x509.load_pem_x509_certificates(chain)[0].fingerprint(SHA256()).hex()


@lru_cache(maxsize=32)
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
