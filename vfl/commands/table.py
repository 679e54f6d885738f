"""`vfl table`: the cached tables that ElGamal decrypts with."""

import time
from typing import Annotated

import typer

from fastahe import _settings, _table_cache
from fastahe._logarithms import AUTOMATIC_SIZES
from vfl.commands import console
from vfl.errors import InputError, RunError
from vfl.report import wording

app = typer.Typer(help="Build, list and remove decryption tables.", rich_markup_mode=None)
_BITS = _settings.TABLE_BITS


def _stored() -> list[int]:
    return [bits for bits in _BITS if _table_cache.is_stored(bits)]


@app.callback(invoke_without_command=True)
def _by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_tables()


@app.command()
def build(
    bits: Annotated[
        int,
        typer.Argument(
            min=_BITS[0], max=_BITS[-1], help="ℓ₁. One more doubles the size and the speed."
        ),
    ] = AUTOMATIC_SIZES[-1],
) -> None:
    """Build a table ahead of its first use."""
    started = time.perf_counter()
    _table_cache.obtain(bits)
    if not _table_cache.is_stored(bits):
        raise RunError(
            f"Cannot write to {_settings.cache_folder()}. Name another folder in FASTAHE_CACHE."
        )
    console.results.print(
        f"{_table_cache.path(bits)} is ready after "
        f"{wording.duration(time.perf_counter() - started)}."
    )


@app.command("list")
def list_tables() -> None:
    """List the tables in the cache."""
    rows = [
        [
            str(bits),
            "sound" if _table_cache.open_stored(bits) else "damaged",
            wording.size(_table_cache.path(bits).stat().st_size),
        ]
        for bits in _stored()
    ]
    console.results.print(f"{len(rows)} tables in {_settings.cache_folder()}")
    if rows:
        console.print_table(["bits", "state", "size"], rows, labels=2)


@app.command()
def remove(
    bits: Annotated[int | None, typer.Argument(help="By default, all tables.")] = None,
) -> None:
    """Remove tables. They are built again when needed."""
    if bits is not None and bits not in _stored():
        raise InputError(f"There is no table of {bits} bits. See vfl table list.")
    for each in _stored() if bits is None else [bits]:
        _table_cache.path(each).unlink()
        console.results.print(f"Removed {_table_cache.path(each)}")
