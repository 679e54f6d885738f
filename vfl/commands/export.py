"""The command that writes a party's part of a model for other tools."""

from pathlib import Path
from typing import Annotated

import typer

from vfl.commands import console
from vfl.commands.options import JobFile, ModelFolder, OwnName, Settings

_MOST_LISTED = 100


def export(
    job: JobFile,
    model: ModelFolder,
    name: OwnName,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    settings: Settings = None,
) -> None:
    """Write one party's part of a model as an ONNX file.

    It takes StackBoost and linear models. Whoever has a host's file can score without any of that
    host's terms.
    """
    from vfl.export.parts import export_part, write
    from vfl.run.loading import load_job

    exported = export_part(load_job(job, settings or ()), name, model)
    write(exported.model, out)
    for title, ports in (("input", exported.inputs), ("output", exported.outputs)):
        # The hosts' scores come last.
        left_out = len(ports) - _MOST_LISTED
        half = _MOST_LISTED // 2
        listed = [*ports[:half], *ports[-half:]] if left_out > 0 else ports
        lines = [
            [port.name, f"{port.type}[{', '.join(map(str, port.shape))}]", port.brief]
            for port in listed
        ]
        if left_out > 0:
            lines.insert(half, [f"and {left_out:,} more", "", ""])
        console.print_table([title, "type", "content"], lines, labels=3)
        console.results.print("")
    console.results.print(f"Wrote {out}, the part of {name} in the model {exported.part.run}.")
    if exported.part.target is None:
        console.results.print(
            "Whoever has this file has your columns' names and what the model learnt of them. No "
            "mask, budget or ledger applies to its scores."
        )
