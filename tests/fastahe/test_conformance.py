import pytest

from fastahe.conformance import BackendTests
from tests.jobs import SHORT_KEYS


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


@pytest.mark.full
class TestCl(BackendTests):
    backend, options, opens = "cl", SHORT_KEYS["cl"], False


@pytest.mark.full
class TestClWithPrimePowers(BackendTests):
    backend, opens = "cl", False
    options = SHORT_KEYS["cl"] | {"conductor_primes": 2, "conductor_power": 2}


class TestBcp(BackendTests):
    backend, options, opens = "bcp", SHORT_KEYS["bcp"], False


class TestJoyeLibert(BackendTests):
    backend, options, opens = "joye-libert", SHORT_KEYS["joye-libert"], False


class TestDgk(BackendTests):
    backend, options, opens = "dgk", SHORT_KEYS["dgk"], False


class TestOptPaillier(BackendTests):
    backend, options, opens = "opt-paillier", SHORT_KEYS["opt-paillier"], False


class TestBgn(BackendTests):
    backend, options, opens = "bgn", SHORT_KEYS["bgn"], False


class TestBfv(BackendTests):
    backend = "bfv"
