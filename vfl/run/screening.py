"""One party's way through a screening."""

import numpy as np

from vfl.data.rows import Rows, count_omitted
from vfl.data.target import Target, objective_of
from vfl.errors import InputError, RefusalError
from vfl.ledger.chain import Ledger
from vfl.ledger.lines import Facts, Screening
from vfl.report.tables import write_listing, write_ratings
from vfl.results import Findings, OwnFile, RowCounts
from vfl.role import alignment, periods
from vfl.role.context import Party
from vfl.run.evaluation import describe_data
from vfl.run.reading import read_for_training, require_signal
from vfl.run.task import Task
from vfl.run.used_ids import write_used_ids
from vfl.screening.bins import MIN_BIN_ROWS
from vfl.screening.guest import guest
from vfl.screening.host import host
from vfl.screening.messages import QUESTION_HASH
from vfl.storage import checksum
from vfl.terms.host import hash_of_query
from vfl_datasets.errors import quote

# With as many, the labels alone are beyond guessing.
_FEWEST_UNUSUAL_LABELS = 32
_FEWEST_OF_A_CLASS = 10


def screen(party: Party, task: Task, files: dict[str, OwnFile]) -> Findings:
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
        write_used_ids(folder, {"screen": rows})
        question = _admit_question(party, files, inputs.data, rows)
        findings.screen = write_listing(folder, host(party, rows, question), len(rows))
        return findings
    require_signal(rows, inputs.target)
    if party.recording is not None:
        party.record(Facts(asked=inputs.data.count_customers(), matched=rows.count_customers()))
        _require_no_rare_class(rows, inputs.target)
        question = _question(rows, inputs.target, party.recording.ledger)
        for peer in party.hosts:
            peer.send(QUESTION_HASH, question)
    findings.screen = ratings = guest(party, rows, objective_of(inputs.target))
    describe_data(party, findings, inputs.target, [rows])
    write_ratings(folder, ratings)
    return findings


def _require_no_rare_class(rows: Rows, target: Target) -> None:
    """The sums of a class would show the bins of its few customers, and a host cannot tell."""
    weighs = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
    for at, name in enumerate(target.classes):
        if 0 < (count := rows.headcount.among(weighs & (rows.labels == at))) < _FEWEST_OF_A_CLASS:
            raise RefusalError(
                f"Only {count} of the matched customers have the label {quote(name)}, so screening "
                f"would show their bins in the hosts' columns. A class needs {_FEWEST_OF_A_CLASS}. "
                "Bring more, or merge rare classes.",
                public="it refuses to screen with a class of very few customers.",
            )


def _question(rows: Rows, target: Target, ledger: Ledger) -> str:
    """A hash of all that the guest's ciphertexts will hold.

    Labels that a host could guess are hashed with a secret, which lasts as long as the ledger.
    """
    labels, counts = np.unique(rows.labels, return_counts=True)
    unusual = rows.headcount.among(rows.labels != labels[counts.argmax()])
    secret = ledger.lines[0].salt if unusual < _FEWEST_UNUSUAL_LABELS else ""
    return checksum({"rows": rows.digest().hex(), "objective": target.objective, "key": secret})


def _admit_question(party: Party, files: dict[str, OwnFile], whole: Rows, rows: Rows) -> str | None:
    """A file is the same if its bytes are, if what it holds is, or if its query is."""
    if party.recording is None:
        return None
    theirs = party.guest.receive(QUESTION_HASH)
    own = {"rows": rows.digest().hex(), "parts": rows.lasting_parts, "seed": party.job.seed}
    question = checksum(own | {"guest": theirs})
    file = [whole.digest().hex(), *([files["data"].sha256] if "data" in files else [])]
    file += [hash_of_query(each.query) for each in files.values() if each.query]
    party.terms.admit_screening(Screening(file=file, question=question))
    return question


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
