import pytest

from fastahe.conformance import BackendTests


@pytest.mark.usefixtures("kernel")
class TestElGamal(BackendTests):
    backend = "elgamal"


class TestTextbookElGamal(BackendTests):
    backend = "elgamal-bsgs"


class TestPaillier(BackendTests):
    backend, options = "paillier", {"key_bits": 640}


class TestPhe(BackendTests):
    backend, options = "phe", {"key_bits": 256}


class TestPlain(BackendTests):
    backend, encrypts = "plain", False


@pytest.mark.usefixtures("kernel")
class TestTwistedElGamal(BackendTests):
    backend = "twisted-elgamal"


class TestOu(BackendTests):
    backend, options, opens = "ou", {"key_bits": 1536}, False
