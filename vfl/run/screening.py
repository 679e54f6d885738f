"""One party's way through a screening."""

from typing import Any

from vfl.data.rows import Rows
from vfl.data.target import objective_of
from vfl.errors import InputError
from vfl.report.screens import write_listing, write_ratings
from vfl.role import alignment
from vfl.role.context import Party
from vfl.run.overview import describe_data
from vfl.run.reading import read_for_training, require_signal
from vfl.run.task import Task
from vfl.screening.bins import LEAST_ROWS
from vfl.screening.guest import guest
from vfl.screening.host import host


def screen(party: Party, task: Task) -> dict[str, Any]:
    """It takes all rows of `data` that match, and none of a `validation` file."""
    party.enter("read")
    inputs, folder = read_for_training(party), task.out / party.name

    party.enter("align")
    if inputs.target is None:
        [rows] = alignment.intersect_as_host(party, [inputs.data], training=False)
    else:
        [matched] = alignment.intersect_as_guest(party, [inputs.data])
        rows = inputs.data.take(matched)
    entries = {"rows": _count_rows(party, rows, len(inputs.data))}

    party.enter("screen")
    if inputs.target is None:
        return entries | {"screen": write_listing(folder, host(party, rows), len(rows))}
    require_signal(rows, inputs.target)
    found = guest(party, rows, objective_of(inputs.target))
    entries |= describe_data(party, inputs.target, [rows])
    return entries | {"screen": write_ratings(folder, found)}


def _count_rows(party: Party, rows: Rows, own: int) -> dict[str, Any]:
    party.log.note(f"{len(rows):,} of {own:,} rows matched.")
    if len(rows) < 2 * LEAST_ROWS:
        raise InputError(
            f"Only {len(rows)} rows matched at all parties. Screening needs {2 * LEAST_ROWS}, "
            f"since a bin has at least {LEAST_ROWS}. Bring more rows, or check the ids.",
            public=True,
        )
    return {"screen": len(rows), "own": own}
