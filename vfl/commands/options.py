"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from vfl.commands.log import Format

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a key of the job, like params.n_estimators=10."
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where results go. By default, a new folder under runs/."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoints in --out.")]
AllowPlain = Annotated[
    bool, typer.Option("--allow-plain", help="Permit the backend that does not encrypt.")
]
OwnName = Annotated[str, typer.Option("--name", help="This party's name in the job.")]
OnlyParty = Annotated[str | None, typer.Option("--name", help="Run only this party.")]
Insecure = Annotated[
    bool,
    typer.Option("--insecure", help="Let a party or a Dask cluster do without `tls` off loopback."),
]
ModelFolder = Annotated[Path, typer.Option(metavar="DIR", help="The folder that training wrote.")]
AcceptChanges = Annotated[
    bool,
    typer.Option(
        "--accept-changes", help="Go on although a column is plainly not what training had."
    ),
]
Earlier = Annotated[
    Path | None,
    typer.Option("--from", metavar="DIR", help="Go on from the model in this folder."),
]
# A command that takes it is a `LoggedCommand`, which begins the log.
LogFormat = Annotated[
    Format, typer.Option(help="With json, each line that is printed is one object.")
]
TEXT = Format.text
