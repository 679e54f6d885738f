"""Screening, training and prediction from Python."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from vfl.storage import scratch_folder

if TYPE_CHECKING:
    import pandas as pd

    from vfl.job.schema import Job
    from vfl.results import Report

PathLike: TypeAlias = str | os.PathLike[str]


def train(
    job: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    from_model: PathLike | None = None,
    accept_changes: bool = False,
    *,
    name: str | None = None,
    insecure: bool = False,
    resume: bool = False,
) -> dict[str, Any]:
    """Trains with every party on this machine, and returns the content of report.json.

    With `name` it runs only that party of a deployment, as `vfl party` does, and returns its own
    report. `insecure` then lets it do without `tls`.

    The model goes to `out`, by default a new folder under runs/, which the report names as "out".
    Training starts from the model in the folder `from_model`, if that is given. A column that is
    plainly unlike that model's is refused, unless `accept_changes` is set. With `resume`, an
    interrupted run goes on from its checkpoints in `out`.
    """
    from vfl.errors import InputError
    from vfl.launch.runs import new_folder

    if resume and out is None:
        raise InputError("`resume` needs `out`, the folder of the run to go on with.")
    folder = Path(out) if out is not None else new_folder()
    asked = {"earlier": from_model, "accept_changes": accept_changes, "resume": resume}
    return _run(job, folder, name, insecure, **asked).as_json()


def predict(
    job: PathLike | Mapping[str, Any],
    model: PathLike,
    out: PathLike | None = None,
    reasons: int = 0,
    accept_changes: bool = False,
    *,
    name: str | None = None,
    insecure: bool = False,
) -> pd.DataFrame:
    """Scores the guest's `predict` rows with the model in the folder `model`.

    It returns the content of scores.csv. `reasons` adds so many of the columns that raise each
    score most. Files are kept only if `out` is given, and with `reasons` they include
    contributions.csv.

    The rows of a data frame come back in its order and under its index, without those that
    `exclude` lists. The rows of a file or a query are sorted by id.

    It warns if a party's data has changed since training, or if no row matches. A column that is
    plainly not what training had is refused, unless `accept_changes` is set.

    `name` and `insecure` are as for `train`. A host gets no scores, and so an empty table.
    """
    import pandas as pd

    from vfl.job.schema import Query
    from vfl.report.scores import read_scores
    from vfl.run.loading import load_job
    from vfl.run.task import require_possible_reasons

    require_possible_reasons(reasons)
    with scratch_folder() as temporary:
        folder = Path(temporary if out is None else out)
        asked = {"model": Path(model), "reasons": reasons, "accept_changes": accept_changes}
        report = _run(job, folder, name, insecure, **asked)
        if name not in (None, report.guest):
            return pd.DataFrame(columns=["id", "matched", "score"])
        scores = read_scores(folder / report.guest / "scores.csv")
    if not isinstance(job, Mapping) or (loaded := load_job(job)).dataset is not None:
        return scores
    is_stored = isinstance(loaded.parties[loaded.guest].predict, Path | Query)
    return scores if is_stored else _in_the_order_of_the_frame(scores, loaded, Path(model))


def _in_the_order_of_the_frame(scores: pd.DataFrame, job: Job, model: Path) -> pd.DataFrame:
    from vfl.data.inputs import Reader
    from vfl.engine.local import LocalEngine
    from vfl.errors import RunError
    from vfl.events import Log
    from vfl.launch.staging import write_frames
    from vfl.run.trained import open_part
    from vfl_datasets.ids import display
    from vfl_datasets.table import fold

    spec, (part, _) = job.parties[job.guest], open_part(job, job.guest, model)
    frame: Any = spec.predict
    names = {fold(name) for name in (*spec.id, *(spec.join or ()))}
    ids = frame.loc[:, [fold(str(name)) in names for name in frame.columns]]
    with scratch_folder() as folder:
        only_ids = spec.model_copy(update={"data": None, "validation": None, "predict": ids})
        staged = write_frames(job.guest, only_ids, folder)
        reader = Reader(job.guest, staged, LocalEngine(), Log(lambda _: None))
        expected, rows = reader.order_of_scores(part.columns)
    if scores["id"].fillna("").tolist() != list(map(display, expected.to_pylist())):
        raise RunError("The data frame or `exclude` has changed during the run. Predict again.")
    # pandas cannot sort or merge on a name that is both a column's and the index's.
    index = frame.index.set_names([None if each in scores else each for each in frame.index.names])
    return scores.set_axis(index[rows]).iloc[rows.argsort()]


def screen(
    job: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    name: str | None = None,
    insecure: bool = False,
) -> pd.DataFrame:
    """Rates every party's columns, without training.

    The table has a row for each, with its `party`, `column`, `missing`, `iv`, `gain` and
    `correlation`. Files are kept only if `out` is given.

    `name` and `insecure` are as for `train`. A host gets what the guest calls its columns.
    """
    import pandas as pd

    from vfl.report.tables import RATING_TITLES

    with scratch_folder() as temporary:
        report = _run(job, Path(temporary if out is None else out), name, insecure, screen=True)
    if name not in (None, report.guest):
        return pd.DataFrame(report.as_json()["screen"]["listed"])
    table = pd.DataFrame(report.as_json()["screen"]["columns"], columns=list(RATING_TITLES))
    return table.astype(dict.fromkeys(RATING_TITLES[2:], float))


def _run(
    job: PathLike | Mapping[str, Any], out: Path, name: str | None, insecure: bool, **asked: Any
) -> Report:
    from vfl.job.databases import require_no_url
    from vfl.launch.deployed import run_in_a_child
    from vfl.launch.local import Processes
    from vfl.launch.runs import run_all
    from vfl.run.loading import load_job
    from vfl.run.task import Task

    task = Task(out=out, **asked)
    for key, folder in {"out": out, "model": task.model, "from_model": task.earlier}.items():
        require_no_url(f"`{key}`", folder)
    with _warnings() as found:
        loaded = load_job(job, to_screen=task.screen).with_insecure_clusters(insecure)
        if name is not None:
            return run_in_a_child(loaded, name, task, found.append, insecure)
        return run_all(loaded, task, Processes, lambda _, event: found.append(event))


@contextmanager
def _warnings() -> Iterator[list[dict[str, Any]]]:
    """Collects the parties' events, and raises their warnings at the caller's line."""
    events: list[dict[str, Any]] = []
    try:
        yield events
    finally:
        for text in dict.fromkeys(event["warning"] for event in events if "warning" in event):
            warnings.warn(text, stacklevel=5)
