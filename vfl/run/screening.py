"""One party's way through a screening."""

from vfl.data.rows import Rows, count_omitted
from vfl.data.target import objective_of
from vfl.errors import InputError
from vfl.report.tables import write_listing, write_ratings
from vfl.results import Findings, RowCounts
from vfl.role import alignment, periods
from vfl.role.context import Party
from vfl.run.evaluation import describe_data
from vfl.run.reading import read_for_training, require_signal
from vfl.run.task import Task
from vfl.screening.bins import MIN_BIN_ROWS
from vfl.screening.guest import guest
from vfl.screening.host import host


def screen(party: Party, task: Task) -> Findings:
    """It takes all rows of `data` that match, and none of a `validation` file."""
    party.enter("read")
    inputs, folder = read_for_training(party), task.out / party.name

    party.enter("align")
    if inputs.target is None:
        [rows] = alignment.intersect_as_host(party, [inputs.data], training=False)
    else:
        [matched] = alignment.intersect_as_guest(party, [inputs.data])
        rows = inputs.data.take(matched)
    rows = periods.agree_on_rows(party, rows)
    findings = Findings(rows=_count_rows(party, rows, inputs.data))

    party.enter("screen")
    if inputs.target is None:
        findings.screen = write_listing(folder, host(party, rows), len(rows))
        return findings
    require_signal(rows, inputs.target)
    findings.screen = ratings = guest(party, rows, objective_of(inputs.target))
    describe_data(party, findings, inputs.target, [rows])
    write_ratings(folder, ratings)
    return findings


def _count_rows(party: Party, rows: Rows, own: Rows) -> RowCounts:
    party.log.note(f"{len(rows):,} of {len(own):,} rows matched.")
    if (customers := rows.headcount).total < 2 * MIN_BIN_ROWS:
        raise InputError(
            f"Only {customers.total} {customers.noun} matched at all parties. Screening needs "
            f"{2 * MIN_BIN_ROWS}, since a bin has at least {MIN_BIN_ROWS}. Bring more "
            f"{customers.noun}, or check the ids.",
            public=True,
        )
    return RowCounts(screen=len(rows), own=len(own), **count_omitted([own]))
