"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from vfl.commands.log import Format

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key of the job, like params.n_estimators=10. It may be repeated.",
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where results go. By default, a new folder under runs/."),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with the interrupted run whose folder is --out.")
]
AllowPlain = Annotated[
    bool, typer.Option("--allow-plain", help="Permit the backend `plain`, which does not encrypt.")
]
OwnName = Annotated[
    str, typer.Option("--name", metavar="PARTY", help="This party's name in the job.")
]
OnlyParty = Annotated[
    str | None,
    typer.Option(
        "--name",
        metavar="PARTY",
        help="Run only this party, as one side of a deployment. By default, all run here.",
    ),
]
Insecure = Annotated[
    bool,
    typer.Option(
        "--insecure", help="Let a party or a Dask cluster that has no `tls` talk to other machines."
    ),
]
ModelFolder = Annotated[
    Path, typer.Option(metavar="DIR", help="The model: the --out of its training.")
]
AcceptChanges = Annotated[
    bool,
    typer.Option(
        "--accept-changes",
        help="Use the model although a column is plainly unlike the one that it trained on.",
    ),
]
Earlier = Annotated[
    Path | None,
    typer.Option(
        "--from", metavar="DIR", help="Start from the model in this folder, and train it further."
    ),
]
# A command that takes it is a `LoggedCommand`, which begins the log.
LogFormat = Annotated[
    Format,
    typer.Option(
        metavar="text|json", help="With json, each line that is printed is one JSON object."
    ),
]
TEXT = Format.text
