"""Certificates of any kind and lifetime, made apart from those of `vfl certs`."""

import datetime
from functools import cache, partial

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.jobs import with_keys
from vfl.transport.credentials import Credentials

KEYS = {
    "RSA": cache(partial(rsa.generate_private_key, 65537, 2048)),
    "P-224": partial(ec.generate_private_key, ec.SECP224R1()),
    "P-256": partial(ec.generate_private_key, ec.SECP256R1()),
    "P-384": partial(ec.generate_private_key, ec.SECP384R1()),
    "P-521": partial(ec.generate_private_key, ec.SECP521R1()),
    "secp256k1": partial(ec.generate_private_key, ec.SECP256K1()),
    "brainpoolP256r1": partial(ec.generate_private_key, ec.BrainpoolP256R1()),
    "Ed25519": ed25519.Ed25519PrivateKey.generate,
    "Ed448": ed448.Ed448PrivateKey.generate,
}


class Issued:
    def __init__(self, name, by=None, key="P-256", days=(-1, 90), uses=None, signs=True):
        """Without `by`, or under the name "middle", it may sign others."""
        self.key = KEYS[key]() if isinstance(key, str) else key
        self.subject = x509.Name.from_rfc4514_string(f"CN={name}")
        is_authority = by is None or name == "middle"
        by, now = by or self, datetime.datetime.now(datetime.timezone.utc)
        start, end = (now + datetime.timedelta(days=each) for each in days)
        builder = x509.CertificateBuilder(
            by.subject, self.subject, self.key.public_key(), x509.random_serial_number(), start, end
        ).add_extension(x509.BasicConstraints(is_authority, None), True)
        if uses:
            builder = builder.add_extension(x509.ExtendedKeyUsage(uses), False)
        if not signs:
            builder = builder.add_extension(x509.KeyUsage(False, False, True, *[False] * 6), True)
        edwards = isinstance(by.key, ed25519.Ed25519PrivateKey | ed448.Ed448PrivateKey)
        signed = builder.sign(by.key, None if edwards else hashes.SHA256())
        self.pem = signed.public_bytes(Encoding.PEM)

    def credentials(self, authorities, chain=b""):
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return Credentials(authorities, self.pem + chain, key)


class Authority:
    """It keeps each party's files in one folder, and renews them there."""

    def __init__(self, folder):
        self.folder, self.root = folder, Issued("authority", days=(-10, 400))
        (folder / "ca.pem").write_bytes(self.root.pem)

    def files(self, name):
        return {"ca": self.folder / "ca.pem"} | {
            key: self.folder / f"{name}.{suffix}"
            for key, suffix in (("cert", "crt"), ("key", "key"))
        }

    def issue(self, name, subject=None, **keys):
        """Returns the certificate."""
        own = Issued(subject or name, **{"by": self.root} | keys).credentials(b"")
        self.files(name)["cert"].write_bytes(own.certificate)
        self.files(name)["key"].write_bytes(own.key)
        return own.certificate

    def certify(self, job):
        for name in job["parties"]:
            self.issue(name)
        paths = {name: {k: str(v) for k, v in self.files(name).items()} for name in job["parties"]}
        return with_keys(job, **{name: {"tls": own} for name, own in paths.items()})
