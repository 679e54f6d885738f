"""A count of lookups that is damaged or removed is not taken for a lower one."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from vfl import InputError
from vfl.ledger.lines import Facts
from vfl.ledger.recording import Recording
from vfl.terms.lookups import tally_beside_ledger, tally_beside_tables
from vfl.terms.tally import Tally


def test_every_flipped_bit_and_every_cut_is_seen(tmp_path):
    Tally(path := tmp_path / "lookups.json").add(1234)
    sound = path.read_bytes()
    flipped = [
        sound[:at] + bytes([byte ^ 1 << bit]) + sound[at + 1 :]
        for at, byte in enumerate(sound)
        for bit in range(8)
    ]
    for content in (*flipped, sound[:40], b"", b"[]", sound.replace(b": 2,", b": 1,")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"damaged.*Restore it"):
            Tally(path)
    path.write_bytes(sound)
    assert Tally(path).today == 1234


def test_a_host_misses_its_count_until_its_whole_folder_is_gone(tmp_path):
    tally_beside_tables(folder := tmp_path / "serving").add(5)
    (folder / "a.key").touch()
    (folder / "lookups.json").unlink()
    with pytest.raises(InputError, match=r"lookups.json is missing.*remove its whole folder"):
        tally_beside_tables(folder)
    shutil.rmtree(folder)
    assert tally_beside_tables(folder).today == 0


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_text("{}")])
def test_a_running_service_writes_its_count_again(tmp_path, harm):
    tally = Tally(path := tmp_path / "lookups.json")
    tally.add(5)
    assert not tally.restore()
    harm(path)
    assert tally.restore()
    tally.add(2)
    assert Tally(path).today == 7


def test_two_services_go_on_with_one_count_after_it_was_removed(tmp_path):
    first, second = (Tally(path := tmp_path / "lookups.json") for _ in range(2))
    first.add(5)
    path.unlink()
    assert first.restore()
    first.add(2)
    assert not second.restore()
    second.add(1)
    assert (first.restore(), first.today, Tally(path).today) == (False, 8, 8)


def test_a_service_that_ran_over_midnight_misses_its_count(tmp_path, monkeypatch):
    entry = Recording(tmp_path, Facts(party="telco", guest="bank", lookups=0))
    monkeypatch.setattr("vfl.terms.lookups.today", lambda: "2100-01-01")
    with pytest.raises(InputError, match=r"bank.json is missing"):
        tally_beside_ledger(entry.ledger, "bank", [])
    entry.end(None)
    assert tally_beside_ledger(entry.ledger, "bank", []).today == 0


def test_counts_that_begin_and_run_at_once_share_one_budget(tmp_path):
    def spend(_):
        tally = Tally(tmp_path / "lookups.json")
        return sum(tally.add(1, budget=1500) for _ in range(500))

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(spend, range(4))) == 1500
    assert Tally(tmp_path / "lookups.json").today == 1500
