"""Holds a table against the host's terms, in an entry of its own. It tells about every row."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from vfl.data.rows import Rows
from vfl.errors import Error, as_error
from vfl.exposure.columns import recoverable
from vfl.exposure.evidence import COLUMN_ROWS, median_of, watched
from vfl.ledger.lines import Facts
from vfl.ledger.recording import Recording
from vfl.role.context import Site
from vfl.terms.exposure import Telling
from vfl.terms.host import HostTerms


class Admission(NamedTuple):
    # None where the host keeps no ledger.
    entry: Recording | None
    # That of the median column, over all runs.
    exposure: float | None

    def record(self, table: str) -> None:
        """From here on the table may be handed out."""
        if self.entry is not None:
            self.entry.add(Facts(table=table))


@contextmanager
def admitting(site: Site, entry: Recording, rows: Rows, telling: Telling) -> Iterator[Admission]:
    """Raises if the terms refuse. Either way it ends the entry."""
    try:
        terms = HostTerms(site.job, site.name, site.log, entry)
        terms.admit_telling([rows], telling)
        figures = recoverable(rows, telling(watched(len(rows), COLUMN_ROWS))[0])
        total = median_of(terms.total_exposure(figures) or {})
        yield Admission(entry, total)
    except BaseException as cause:
        with suppress(Error):
            entry.end(as_error(cause))
        raise
    entry.end(None, Facts.of_exposure({"run": median_of(figures), "total": total}))
