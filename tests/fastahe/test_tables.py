import pytest

import fastahe
from fastahe._backends.curve import logarithms, table_cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAHE_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    logarithms._solver.cache_clear()


def decrypts(values, bound=None, **options):
    """As a new process would."""
    logarithms._solver.cache_clear()
    pk, sk = fastahe.generate_keys(**options)
    return sk.decrypt(pk.encrypt(values, bound=bound)).tolist() == values


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-64], lambda data: data[:999] + bytes(len(data) - 999)],
)
def test_a_damaged_table_is_rebuilt(cache, damage):
    assert decrypts([-123_456], table_bits=12)
    [path] = cache.glob("*.table")
    path.write_bytes(damage(path.read_bytes()))
    assert table_cache.open_stored(12) is None
    assert decrypts([-123_456], table_bits=12)
    assert table_cache.open_stored(12) is not None


def test_a_cache_that_cannot_be_written_only_costs_time(cache):
    # Root may write anywhere, but not below a file.
    cache.write_text("")
    assert decrypts([77_777], table_bits=12)


@pytest.mark.parametrize("bound", [None, 2**39])
def test_the_table_grows_with_the_work(cache, bound):
    assert decrypts([5, -9], bound and 9)
    assert [path.name for path in cache.glob("*.table")] == ["secp256k1-v1-16.table"]
    assert decrypts([3, 2**39, -(2**38)], bound)
    assert len(list(cache.glob("*.table"))) > 1
