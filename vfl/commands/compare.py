"""`vfl compare`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from vfl.commands import console
from vfl.commands.options import TEXT, Insecure, LogFormat, Out, Settings
from vfl.errors import InputError


def compare(
    jobs: Annotated[list[Path], typer.Argument(metavar="JOB", help="The job files.")],
    backends: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="The backends, each with any options, like elgamal,paillier:key_bits=2048.",
        ),
    ] = "paillier,elgamal",
    docker: Annotated[
        bool,
        typer.Option("--docker", help="Run the parties in containers, as `vfl simulate` does."),
    ] = False,
    threads: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, help="The threads of each party that has no `threads` in the job."
        ),
    ] = 1,
    limit: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="A run on a slow backend that would take longer is only estimated.",
        ),
    ] = 600,
    settings: Settings = None,
    out: Out = None,
    insecure: Insecure = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Train jobs on several schemes, and compare their costs.

    It runs each job on each backend. With the same --out, an interrupted comparison goes on.
    """
    from vfl.compare import cells, tables
    from vfl.launch.containers import Containers
    from vfl.launch.local import Processes
    from vfl.launch.out_folder import lock_out_folder
    from vfl.launch.runs import new_folder

    planned = cells.plan(jobs, cells.split_backends(backends), settings or ())
    os.environ["FASTAHE_THREADS"] = str(threads)
    folder, done = out or new_folder(), list[cells.Cell]()
    runner = cells.Runner(
        folder,
        Containers if docker else Processes,
        limit,
        lambda: console.live_progress(quiet=True),
    )
    try:
        with lock_out_folder(folder, []):
            if (folder / "report.html").exists() and not (folder / "compare.json").exists():
                raise InputError(f"{folder} holds another report.html. Choose another --out.")
            for (title, backend), job in planned.items():
                console.errors.print(f"[{len(done) + 1}/{len(planned)}] {title} on {backend}")
                done.append(runner.cell(title, backend, job.with_insecure_clusters(insecure)))
                tables.write_comparison(folder, done)
    except KeyboardInterrupt:
        console.errors.print(f"Interrupted. Go on with the same command and --out {folder}")
        raise
    console.print_table(tables.HEADER, tables.rows(done), labels=2)
    if footnote := tables.footnote(done):
        console.results.print(footnote)
    console.results.print(f"Results are in {folder}", out=str(folder))
