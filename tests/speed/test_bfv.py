"""VFLwC on `bfv`, against `elgamal` and against no encryption."""

import pytest

import vfl
from tests.speed.jobs import million_rows

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]


def measure(backend, rows, rounds, out):
    """The seconds and bytes of a round, and the largest party's MiB."""
    report = vfl.train(million_rows("vflwc", rounds, rows) | {"backend": backend}, out)
    memory = max(party["peak_memory"] for party in report["parties"].values())
    return report["seconds"]["train"] / rounds, report["bytes"]["train"] / rounds, memory / 2**20


def test_a_million_rows(folder, ratios):
    figures = {name: measure(name, 10**6, 10, folder()) for name in ("bfv", "elgamal", "plain")}
    for name, (seconds, sent, memory) in figures.items():
        print(f"\n{name}: {seconds:.2f} s, {sent / 1e6:.1f} MB a round, {memory:.0f} MiB", end="")
    seconds, sent, memory = figures["bfv"]
    ratios("bfv against elgamal", figures["elgamal"][0] / seconds)
    ratios("1.5 rounds on plain against one on bfv", 1.5 * figures["plain"][0] / seconds)
    ratios("the bytes of elgamal against those of bfv", figures["elgamal"][1] / sent)
    ratios("2 GiB against the largest party on a million rows", 2048 / memory)


def test_where_it_overtakes_elgamal(folder, ratios):
    for rows in (3000, 10_000, 30_000, 100_000, 300_000):
        ours, theirs = (measure(name, rows, 10, folder()) for name in ("bfv", "elgamal"))
        times = f"{ours[0] * 1000:.0f} ms against {theirs[0] * 1000:.0f} ms"
        sizes = f"{ours[1] / 1e6:.2f} MB against {theirs[1] / 1e6:.2f} MB"
        print(f"\n{rows:,} rows: {times}, {sizes}", end="")
    ratios("bfv against elgamal on 300,000 rows", theirs[0] / ours[0])
