"""One day's `max_lookups` for all models, so that a change of model neither adds nor takes any."""

from pathlib import Path

from vfl.ledger.chain import today
from vfl.terms.tally import Tally


class Budget:
    def __init__(self) -> None:
        self._day, self._largest = "", 0
        self._tallies: dict[Path, Tally] = {}

    def limit(self, own: int | None) -> int | None:
        """The default follows a model's customers. The largest that was asked for today holds."""
        if own is None:
            return None
        if self._day != (day := today()):
            self._day, self._largest = day, 0
        self._largest = max(self._largest, own)
        return self._largest

    def join(self, folder: Path, tally: Tally) -> None:
        """With all parties on one machine, each model can have a count beside it."""
        self._tallies[folder] = tally

    def level(self, tally: Tally) -> None:
        """Raises it to the highest of those."""
        if len(self._tallies) > 1:
            highest = max(each.today for each in self._tallies.values())
            if (behind := highest - tally.today) > 0:
                tally.add(behind)
