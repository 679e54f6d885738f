"""`vfl table`: the cached tables that ElGamal decrypts with."""

import time
from typing import Annotated

import typer

from fastahe import curve
from vfl.commands import console
from vfl.errors import InputError, RunError
from vfl.report import wording

app = typer.Typer(rich_markup_mode=None)
_BITS = curve.TABLE_BITS


def _stored() -> list[int]:
    return [bits for bits in _BITS if curve.is_table_stored(bits)]


@app.callback(invoke_without_command=True)
def _by_default(context: typer.Context) -> None:
    """Manage the cached tables that ElGamal decrypts with.

    A table depends on no key, and is built when it is first needed. Without a subcommand, this
    lists them.
    """
    if context.invoked_subcommand is None:
        list_tables()


@app.command()
def build(
    bits: Annotated[
        int,
        typer.Argument(
            metavar="BITS",
            min=_BITS[0],
            max=_BITS[-1],
            help="The table takes 5.2 × 2^BITS bytes. Each further bit halves a long search.",
        ),
    ] = curve.LARGEST_AUTOMATIC_TABLE,
) -> None:
    """Build a table ahead of its first use."""
    started = time.perf_counter()
    curve.obtain_table(bits)
    if not curve.is_table_stored(bits):
        raise RunError(
            f"Cannot write to {curve.cache_folder()}. Name another folder in FASTAHE_CACHE."
        )
    console.results.print(
        f"{curve.table_path(bits)} is ready after "
        f"{wording.duration(time.perf_counter() - started)}."
    )


@app.command("list")
def list_tables() -> None:
    """List the tables in the cache."""
    rows = [
        [
            str(bits),
            "sound" if curve.open_table(bits) else "damaged",
            wording.size(curve.table_path(bits).stat().st_size),
        ]
        for bits in _stored()
    ]
    console.results.print(f"{len(rows)} tables in {curve.cache_folder()}")
    if rows:
        console.print_table(["bits", "state", "size"], rows, labels=2)


@app.command()
def remove(
    bits: Annotated[
        int | None, typer.Argument(metavar="BITS", help="The table to remove. By default, all.")
    ] = None,
) -> None:
    """Remove tables. They are built again when needed."""
    if bits is not None and bits not in _stored():
        raise InputError(f"There is no table of {bits} bits. See vfl table list.")
    for each in _stored() if bits is None else [bits]:
        curve.table_path(each).unlink()
        console.results.print(f"Removed {curve.table_path(each)}")
