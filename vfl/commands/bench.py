"""`vfl bench`."""

import json
from typing import Annotated

import typer

from vfl.commands import console
from vfl.commands.options import TEXT, LogFormat
from vfl.report import wording


def bench(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="LIBRARY", help="Time only this library. It may be repeated."),
    ] = None,
    seconds: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, help="About how long to repeat each operation."),
    ] = 0.5,
    log_format: LogFormat = TEXT,
) -> None:
    """Time the operations of each encryption scheme.

    It runs on one thread, and also times whichever rival libraries are installed.
    """
    from vfl.bench.comparison import OPERATIONS, compare, notes_on

    result = compare(only, seconds, lambda name: console.errors.print(f"Timing {name}"))
    if as_json:
        if log_format is TEXT:
            print(json.dumps(result, indent=1))
        else:
            console.results.print("The timings are done.", **result)
        return
    console.results.print(
        f"Microseconds per element on one thread, with the kernel {result['kernel']}."
    )
    rows = [
        [name, *(wording.number(times[each]) if each in times else "" for each in OPERATIONS)]
        for name, times in result["microseconds"].items()
    ]
    ratios = result["elgamal_against_fastest_peer"]
    if ratios:
        rows.append(
            [
                "elgamal against the fastest peer",
                *(
                    f"{wording.number(ratios[each]['ratio'])}×" if each in ratios else ""
                    for each in OPERATIONS
                ),
            ]
        )
    console.print_table(["", *OPERATIONS], rows)
    for note in notes_on(result["missing"]):
        console.results.print(note)
