"""Decryption time against the table's memory: python -m vfl.bench.searches PLOT [LARGEST]."""

import os
import sys
import time

import numpy as np

import fastahe
from fastahe import curve

BITS = (32, 40, 48, 54)
_TABLES = (20, 22, 24, 26, 28, 30, 31)
# A cell makes about this many lookups, and is left out if four values would pass it.
_LOOKUPS = 1 << 25


def spread_values(bits: int, count: int) -> list[int]:
    """One random value from each of equal parts of the range, so that few give a true mean."""
    random = np.random.default_rng(0)
    sizes = (np.arange(count) + random.random(count)) / count * 2 ** (bits - 1)
    return [int(value) for value in sizes * random.choice([-1, 1], count)]


def seconds_each(secret: fastahe.SecretKey, values: list[int]) -> float:
    """Decrypts them one at a time, and checks each."""
    encrypted = [secret.public_key.encrypt(value) for value in values]
    started = time.perf_counter()
    if [secret.decrypt(each) for each in encrypted] != values:
        raise AssertionError("a decryption gave a wrong result")
    return (time.perf_counter() - started) / len(values)


def _row(table_bits: int) -> dict[int, float]:
    """Builds the table on all threads, and searches on one."""
    curve.forget_tables()
    os.environ.pop("FASTAHE_THREADS", None)
    _, secret = fastahe.generate_keys(max_bits=max(BITS), table_bits=table_bits)
    seconds_each(secret, [0])
    os.environ["FASTAHE_THREADS"] = "1"
    counts = {bits: min(200, _LOOKUPS >> max(0, bits - 1 - table_bits)) for bits in BITS}
    return {
        bits: seconds_each(secret, spread_values(bits, count)) * 1000
        for bits, count in counts.items()
        if count >= 4
    }


def _mebibytes(table_bits: int) -> float:
    return 10.4 * (1 << table_bits - 1) / 2**20


def _plot(rows: dict[int, dict[int, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for bits in BITS:
        points = [(_mebibytes(size), row[bits]) for size, row in rows.items() if bits in row]
        if points:
            axes.loglog(*zip(*points, strict=True), marker="o", label=f"{bits} bits")
    axes.set(xlabel="Table (MiB)", ylabel="One decryption (ms)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main(plot: str, largest: str = "31") -> None:
    # No cache can be written there, so the tables stay in memory and leave no file.
    os.environ["FASTAHE_CACHE"] = os.devnull
    print("| ℓ₁ | Table |", *(f"{bits} bits |" for bits in BITS))
    print("|--:|--:|" + "--:|" * len(BITS))
    rows = {}
    for size in (size for size in _TABLES if size <= int(largest)):
        rows[size] = row = _row(size)
        cells = (f"{float(f'{row[bits]:.2g}'):,g} |" if bits in row else "|" for bits in BITS)
        print(f"| {size} | {_mebibytes(size):,.0f} MiB |", *cells, flush=True)
    _plot(rows, plot)


if __name__ == "__main__":
    main(*sys.argv[1:])
