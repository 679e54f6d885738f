"""The points at which a host's role asks whether it may answer.

A host cannot see what the guest has encrypted. It knows an unchanged repeat, which costs no
screening and no sums, by its own rows and by a hash of the guest's labels, about which a guest with
altered code could lie. A screening can show the bins of a few customers who have a very heavy
weight, a far target, or many more loans than the others.

A customer with many loans or periods counts once for `min_overlap`, and one who only validates does
not count. The ids of a run count for `max_ids` even if the run is refused later.
"""

from collections.abc import Sequence

from vfl.data.rows import Rows, count_matched
from vfl.errors import RefusalError
from vfl.events import Log
from vfl.exposure.evidence import Figures
from vfl.job.schema import Job
from vfl.ledger.chain import Ledger, today
from vfl.ledger.lines import Facts, Screening
from vfl.ledger.recording import Recording
from vfl.storage import checksum
from vfl.terms.exposure import Exposures, Telling
from vfl.terms.limits import Limits


class Terms:
    """These admit everything. Whoever runs all parties has all their files already.

    Call a method before the answer that it is about. It raises to refuse that.
    """

    def admit_ids(self, ids: int, places: int, own_rows: int) -> None:
        """For an alignment. A guest that deviates could fill all `places` with ids."""

    def admit_overlap(self, sets: Sequence[Rows]) -> None:
        """The matched rows. Those of the first set train, or are screened."""

    def admit_screening(self, screening: Screening) -> None:
        """The guest gets sums that it could subtract from those of another."""

    def admit_sums(self, rows: Rows, vectors: int, token: str | None = None) -> None:
        """The guest gets sums of so many encrypted vectors. A repeat has the same `token`."""

    def admit_telling(self, sets: Sequence[Rows], telling: Telling, is_rough: bool = False) -> None:
        """The guest gets numbers about each of these rows.

        Rough ones are rounded steps towards a score.
        """

    def total_exposure(self, of_this_run: Figures) -> Figures | None:
        """Over all runs with this guest, if there is a record of them."""
        return None

    def close(self) -> None:
        """However the run has ended."""


def ids_of_today(ledger: Ledger, guest: str) -> int:
    day = today()
    return sum(e.ids or 0 for e in ledger.lines if e.guest == guest and e.time.startswith(day))


def hash_of_query(sql: str) -> str:
    """A query counts as one file. Its rows change by themselves, which must renew no budget."""
    return checksum({"query": sql})


def screenings_of(ledger: Ledger, guest: str, file: Sequence[str]) -> set[str]:
    """The different questions that were answered about a file with any of these hashes."""
    every = (line.screening for line in ledger.lines if line.guest == guest)
    return {each.question for each in every if each and set(each.file) & set(file)}


class HostTerms(Terms):
    """Those of a host that runs alone. All parties hear a refusal, so none holds a count."""

    def __init__(self, job: Job, name: str, log: Log, recording: Recording) -> None:
        self._name, self._guest, self._log = name, job.guest, log
        self._recording, self._ledger = recording, recording.ledger
        self._limits, self._exposures = (
            Limits(job.parties[name]),
            Exposures(job, name, log, recording),
        )

    def _refusal(self, cause: str, cure: str, key: str) -> RefusalError:
        return RefusalError(
            f"{self._name} refuses, since {cause}. {cure}, or ask {self._name} for another `{key}`."
        )

    def admit_ids(self, ids: int, places: int, own_rows: int) -> None:
        limit = self._limits.max_ids(own_rows)
        with self._ledger.held():
            spent = ids_of_today(self._ledger, self._guest)
            fits = spent + ids <= limit
            self._recording.add(Facts(guest=self._guest, asked=ids, ids=places if fits else None))
        self._log.note(
            f"{self._guest} brings {ids:,} ids. It has used {spent:,} of today's {limit:,} before."
        )
        if not fits:
            cause = f"{ids:,} more ids would pass its `max_ids` for today"
            raise self._refusal(cause, "Bring fewer, wait until 00:00 UTC", "max_ids")
        self._require_overlap(ids, f"{self._guest} brings only {ids:,}")

    def admit_overlap(self, sets: Sequence[Rows]) -> None:
        self._recording.add(Facts(matched=count_matched(sets)))
        self._exposures.lasting_parts = sets[0].lasting_parts
        customers = sets[0].count_customers()
        self._require_overlap(customers, f"only {customers:,} would train or be screened")

    def _require_overlap(self, customers: int, finding: str) -> None:
        if customers < (least := self._limits.min_overlap):
            cause = f"its `min_overlap` is {least:,} shared customers, and {finding}"
            raise self._refusal(cause, "Bring more customers, check the ids", "min_overlap")

    def admit_screening(self, screening: Screening) -> None:
        most = self._limits.max_screenings
        with self._ledger.held():
            answered = screenings_of(self._ledger, self._guest, screening.file)
            if screening.question not in answered and len(answered) >= most:
                cause = (
                    f"its `max_screenings` is {most:,}, and it has screened this file for "
                    f"{self._guest} as often, with other rows, columns, labels or `seed`"
                )
                raise self._refusal(cause, "Repeat an earlier one unchanged", "max_screenings")
            self._recording.add(Facts(guest=self._guest, screening=screening))

    def admit_sums(self, rows: Rows, vectors: int, token: str | None = None) -> None:
        self._exposures.add_sums(rows, vectors, token)

    def admit_telling(self, sets: Sequence[Rows], telling: Telling, is_rough: bool = False) -> None:
        self._exposures.tell(sets, telling, is_rough)

    def total_exposure(self, of_this_run: Figures) -> Figures | None:
        return self._exposures.total(of_this_run)

    def close(self) -> None:
        self._exposures.flush()
