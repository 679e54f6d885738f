"""Trial certificates: one throwaway authority, and a certificate in each party's name."""

import datetime
import secrets

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from vfl.transport.credentials import Credentials

DAYS = 90
_SIGNS_CERTIFICATES = x509.KeyUsage(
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


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name[:64])])


def issue(names: list[str]) -> dict[str, Credentials]:
    """The authority's key is not kept, so nobody can add a certificate later."""
    now, signer = (
        datetime.datetime.now(datetime.timezone.utc),
        ec.generate_private_key(ec.SECP256R1()),
    )
    # Authorities of one name would be mistaken for each other in a bundle.
    issuer = _subject(f"vfl trial authority {secrets.token_hex(4)}")

    def sign(
        subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        start, end = now - datetime.timedelta(days=1), now + datetime.timedelta(days=DAYS)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), start, end
        )
        # Strict clients, such as Python's from 3.13 on, need these and the authority's key usage.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(
                extension, critical=isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            )
        return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)

    authority = sign(
        issuer, signer, x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES
    )
    uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    issued = {}
    for name in names:
        key, alternative = (
            ec.generate_private_key(ec.SECP256R1()),
            x509.SubjectAlternativeName([x509.DNSName(name)]),
        )
        certificate = sign(
            _subject(name),
            key,
            x509.BasicConstraints(ca=False, path_length=None),
            alternative,
            uses,
        )
        issued[name] = Credentials(
            authority,
            certificate,
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        )
    return issued
