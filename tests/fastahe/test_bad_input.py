import subprocess
import sys

import numpy as np
import pytest

import fastahe
from fastahe import RangeError, UsageError

PK, SK = fastahe.generate_keys()
X = PK.encrypt([123456, 2])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fastahe.generate_keys("elgamel"), UsageError, "Did you mean 'elgamal'"),
        (
            lambda: fastahe.generate_keys("paillier", keybits=2048),
            UsageError,
            "Did you mean 'key_bits'",
        ),
        (lambda: fastahe.generate_keys(max_bits=65), UsageError, "from 2 to 64"),
        (lambda: fastahe.generate_keys(table_bits=32), UsageError, "from 2 to 31"),
        (lambda: PK.encrypt([123456, np.nan]), UsageError, r"at \[1\] is NaN or infinite"),
        (lambda: PK.encrypt([[0], [-np.inf]]), UsageError, r"at \[1, 0\] is NaN or infinite"),
        (lambda: PK.encrypt([1, 123456], bound=9), RangeError, r"at \[1\] is past its bound"),
        (lambda: PK.encrypt([123456e10]), RangeError, "frac_bits=16"),
        (lambda: PK.encrypt([2**63, 1]), RangeError, "too large"),
        (lambda: PK.encrypt(np.array([2**64 - 1], np.uint64)), RangeError, "too large"),
        (lambda: PK.encrypt([10**400, 1.5]), RangeError, "too large"),
        (lambda: PK.encrypt(["123456"]), UsageError, "integers or floats"),
        (lambda: PK.encrypt([1, None]), UsageError, "integers or floats"),
        (lambda: PK.encrypt([[1], [1, 2]]), UsageError, "equal length"),
        (lambda: PK.encrypt(np.ma.array([1, 2], mask=[0, 1])), UsageError, "masked"),
        (lambda: PK.encrypt([1], frac_bits=-1), UsageError, "frac_bits"),
        (lambda: PK.encrypt([1], bound=np.nan), UsageError, "bound"),
        (lambda: X * X, UsageError, "One side must be plain"),
        (lambda: X + 2**70, RangeError, "too large"),
        (lambda: X + np.ones(3), UsageError, "do not broadcast"),
        (lambda: np.ones((2, 3)) @ X, UsageError, "inner lengths"),
        (lambda: X.sum(axis=1), UsageError, "no axis 1"),
        (lambda: bool(X), UsageError, "Decrypt it"),
        (lambda: SK.decrypt(X.to_bytes()), UsageError, "from_bytes"),
        (lambda: PK.from_bytes("text"), fastahe.FormatError, "bytes"),
    ],
)
def test_one_clear_error_that_shows_no_plaintext(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert "123456" not in str(caught.value)


@pytest.mark.parametrize("name", ["FASTAHE_KERNEL", "FASTAHE_THREADS", "FASTAHE_TABLE_BITS"])
def test_a_wrong_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "many")
    with pytest.raises(UsageError, match=name):
        SK.decrypt(X)


def test_reprs_show_nothing_secret():
    shown = repr([X, fastahe.encode([123456]), PK, SK])
    assert "123456" not in shown
    assert SK.to_bytes()[-20:-4].hex() not in shown


def test_plain_warns():
    with pytest.warns(fastahe.InsecureWarning, match="does not encrypt"):
        fastahe.generate_keys("plain")


def test_importing_loads_little_but_numpy():
    script = """
import sys, numpy
old = set(sys.modules)
import fastahe
print(*{name.split(".")[0] for name in set(sys.modules) - old} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) <= {"fastahe", "numpy"}
