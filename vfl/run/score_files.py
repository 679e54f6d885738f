"""The guest's files of scores, in which each id stands as the guest's own file has it.

They are sorted by those ids, and so not always as the rows are.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Rows
from vfl.report.scores import write_contributions, write_scores
from vfl_datasets.ids import sorting_order


class ScoreFiles(NamedTuple):
    ids: pa.Array
    # For each line, the place of its row. It is −1 for a row that is left out and has no score.
    places: Positions

    @classmethod
    def of(cls, rows: Rows) -> "ScoreFiles":
        order = sorting_order(ids := rows.written_ids)
        return cls(ids.take(order), order)

    @classmethod
    def of_whole_file(cls, rows: Rows) -> "ScoreFiles":
        """`rows` are all of a file that take part. Those that were left out get a line too."""
        if (ids := rows.omitted.written) is None:
            return cls.of(rows)
        places, order = np.full(len(ids), -1), sorting_order(ids)
        places[rows.places_among_written] = np.arange(len(rows))
        return cls(ids.take(order), places[order])

    def _by_line(self, bits: Bits) -> Bits:
        return np.append(bits, False)[self.places]

    def _among(self, is_scored: Bits) -> Positions:
        """For each line with a score, its place among the scored rows."""
        return (np.cumsum(is_scored) - 1)[self.places[self._by_line(is_scored)]]

    def write_scores(
        self, path: Path, is_matched: Bits, is_scored: Bits, columns: Mapping[str, NDArray[Any]]
    ) -> None:
        """All is in the order of the rows, and `columns` belong to the scored ones."""
        among = self._among(is_scored)
        ordered = {title: column[among] for title, column in columns.items()}
        write_scores(path, self.ids, self._by_line(is_matched), self._by_line(is_scored), ordered)

    def write_contributions(
        self, path: Path, is_scored: Bits, titles: list[str], contributions: Floats
    ) -> None:
        ordered = contributions[self._among(is_scored)]
        write_contributions(path, self.ids, self._by_line(is_scored), titles, ordered)
