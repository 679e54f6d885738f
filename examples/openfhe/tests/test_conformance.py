"""A 128-bit key of `tfhe` or `fhew` takes a gigabyte or more, so the suite runs on toy keys."""

from fastahe.conformance import BackendTests


class TestBgv(BackendTests):
    backend, opens = "bgv", False


class TestCkks(BackendTests):
    backend, opens = "ckks", False


class TestTfhe(BackendTests):
    backend, options, opens = "tfhe", {"toy": True}, False


class TestFhew(BackendTests):
    backend, options, opens = "fhew", {"toy": True}, False
