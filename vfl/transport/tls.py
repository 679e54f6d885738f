"""A party's certificate, key and trusted authorities, checked before anything is dialled.

gRPC refuses a certificate that it cannot work with too, but names no cause.
"""

import datetime
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, PublicKeyAlgorithmOID

from vfl.errors import InputError
from vfl.job.schema import Tls
from vfl.transport.credentials import Credentials
from vfl.transport.frames import printable
from vfl.transport.topology import Endpoint

T = TypeVar("T")
_KEY_NAMES = {
    PublicKeyAlgorithmOID.RSAES_PKCS1_v1_5: "RSA",
    PublicKeyAlgorithmOID.RSASSA_PSS: "RSA-PSS",
    PublicKeyAlgorithmOID.DSA: "DSA",
    PublicKeyAlgorithmOID.ED25519: "Ed25519",
    PublicKeyAlgorithmOID.ED448: "Ed448",
}
_CURVE_NAMES = {
    "secp224r1": "P-224",
    "secp256r1": "P-256",
    "secp384r1": "P-384",
    "secp521r1": "P-521",
}
_PARTY_KEYS = ("RSA", "P-256", "P-384")
# An authority's key signs no handshake, and more kinds are known on certificates.
_AUTHORITY_KEYS = (*_PARTY_KEYS, "P-224", "P-521", "Ed25519")
DAYS_OF_NOTICE = 14
_USES = {"client": ExtendedKeyUsageOID.CLIENT_AUTH, "server": ExtendedKeyUsageOID.SERVER_AUTH}


def _key_name(certificate: x509.Certificate) -> str:
    with suppress(UnsupportedAlgorithm, ValueError):
        if isinstance(key := certificate.public_key(), ec.EllipticCurvePublicKey):
            return _CURVE_NAMES.get(key.curve.name, key.curve.name)
    algorithm = certificate.public_key_algorithm_oid
    return _KEY_NAMES.get(algorithm, algorithm.dotted_string)


def _defect(certificate: x509.Certificate, keys: tuple[str, ...]) -> str | None:
    """The rest of a sentence about the certificate, and the cure."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    now = datetime.datetime.now(datetime.timezone.utc)
    if not start <= now <= end:
        return (
            f"{'has expired' if now > end else 'is not valid yet'}: it is valid from {start:%F} to "
            f"{end:%F}. Renew it, or set this machine's clock."
        )
    if (name := _key_name(certificate)) not in keys:
        return (
            f"has a key of the type {name}, which gRPC cannot use. Have it issued anew for an "
            "RSA, P-256 or P-384 key."
        )
    return None


def _describe(authority: x509.Certificate) -> str:
    return f"The authority {printable(authority.subject.rfc4514_string())}"


def _has_issued(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _issuers(
    chain: list[x509.Certificate], trusted: list[x509.Certificate]
) -> Iterator[x509.Certificate]:
    """Upwards, as far as they are at hand. Of an authority that was renewed, the sound one."""
    path = [chain[0]]
    while path[-1] not in trusted and path[-1].issuer != path[-1].subject:
        found = [
            each for each in trusted + chain if each not in path and _has_issued(each, path[-1])
        ]
        if not found:
            return
        path.append(min(found, key=lambda each: _defect(each, _AUTHORITY_KEYS) is not None))
        yield path[-1]


def _allows(certificate: x509.Certificate, use: str) -> bool:
    try:
        listed = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage)
    except x509.ExtensionNotFound:
        return True
    return _USES[use] in listed.value


def _may_sign(certificate: x509.Certificate) -> bool:
    try:
        return certificate.extensions.get_extension_for_class(x509.KeyUsage).value.digital_signature
    except x509.ExtensionNotFound:
        return True


def _require_sound(
    chain: list[x509.Certificate], trusted: list[x509.Certificate], file: str
) -> None:
    """`chain` is from `file`, and starts with the party's own certificate."""
    if defect := _defect(chain[0], _PARTY_KEYS):
        raise InputError(f"{file} {defect}")
    if not _may_sign(chain[0]):
        raise InputError(f"{file} lacks the key usage digitalSignature. Have it issued with that.")
    for issuer in _issuers(chain, trusted):
        if defect := _defect(issuer, _AUTHORITY_KEYS):
            raise InputError(f"{_describe(issuer)}, which vouches for {file}, {defect}")
    if len(unsound := _unsound_authorities(trusted)) == len(trusted):
        raise InputError(unsound[0])


def _unsound_authorities(trusted: list[x509.Certificate]) -> list[str]:
    """What is wrong with each of those that can vouch for nobody."""
    return [
        f"{_describe(each)} in `tls.ca` {defect}"
        for each in trusted
        if (defect := _defect(each, _AUTHORITY_KEYS))
    ]


def _require_use(chain: list[x509.Certificate], trusted: list[x509.Certificate], use: str) -> None:
    """`use` is "client" for a party that dials, and "server" for one that listens."""
    for each in (chain[0], *_issuers(chain, trusted)):
        if not _allows(each, use):
            subject = "The certificate in `tls.cert`" if each == chain[0] else _describe(each)
            raise InputError(
                f"{subject} does not allow {use} use, which this party needs. Have it issued with "
                f"the extended key usage {use}Auth."
            )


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
    _require_sound(chain, trusted, str(tls.cert))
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


def _parsed(tls: Credentials) -> tuple[list[x509.Certificate], list[x509.Certificate]]:
    """The party's chain, and the authorities that it trusts."""
    chain, trusted = map(x509.load_pem_x509_certificates, (tls.certificate, tls.authorities))
    return chain, trusted


def _first_to_end(tls: Credentials) -> tuple[str, datetime.datetime]:
    """Of the party's certificate and the authorities above it."""
    chain, trusted = _parsed(tls)
    first = min([chain[0], *_issuers(chain, trusted)], key=_end)
    is_own = first == chain[0]
    return "The certificate" if is_own else f"{_describe(first)} above the certificate", _end(first)


def _end(certificate: x509.Certificate) -> datetime.datetime:
    return certificate.not_valid_after_utc


def end_of(tls: Credentials) -> datetime.datetime:
    return _first_to_end(tls)[1]


def end_of_chain(chain: bytes) -> datetime.datetime:
    """For a peer's certificate, in PEM form."""
    return _end(x509.load_pem_x509_certificates(chain)[0])


def is_near(end: datetime.datetime) -> bool:
    return end - datetime.datetime.now(datetime.timezone.utc) <= datetime.timedelta(DAYS_OF_NOTICE)


def near_end(tls: Credentials) -> str | None:
    """The warning, if it is time for one."""
    subject, end = _first_to_end(tls)
    if not is_near(end):
        return None
    is_past = end < datetime.datetime.now(datetime.timezone.utc)
    when = "has expired" if is_past else f"expires within {DAYS_OF_NOTICE} days"
    return (
        f"{subject} in `tls.cert` {when}, on {end:%F} at {end:%R} UTC. Renew it, since no new "
        "connection can be made after that."
    )


def require_same_trust(old: Credentials, new: Credentials) -> None:
    """Parties that share an authority have the same `ca`, so their peers would refuse it too."""

    def is_vouched_for(tls: Credentials) -> bool:
        chain, trusted = _parsed(tls)
        return any(each in trusted for each in (chain[0], *_issuers(chain, trusted)))

    if is_vouched_for(old) and not is_vouched_for(new):
        raise InputError(
            "No authority in `tls.ca` vouches for the new certificate, as one did for the old. Add "
            "its authority to `tls.ca` at every party. If only the peers are to have it, restart."
        )


def require_uses(tls: Credentials, endpoint: Endpoint) -> None:
    """Those that the party makes of its certificate."""
    if endpoint.callees:
        _require_use(*_parsed(tls), "client")
    if endpoint.callers:
        _require_use(*_parsed(tls), "server")


def warn_of_authorities(tls: Credentials, warn: Callable[[str], None]) -> None:
    for text in _unsound_authorities(_parsed(tls)[1])[:3]:
        warn(f"{text} Until then, a peer that it vouches for cannot connect.")


def check_for_endpoint(tls: Credentials, endpoint: Endpoint, warn: Callable[[str], None]) -> None:
    """For a command that keeps its certificates to its end."""
    require_uses(tls, endpoint)
    warn_of_authorities(tls, warn)
    if warning := near_end(tls):
        warn(warning)
