"""What the row sets of a tree give away."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Positions, as_bits
from vfl.data.rows import Split
from vfl.exposure.columns import recoverable, worse_of
from vfl.exposure.evidence import COLUMN_ROWS, LABEL_ROWS, Measured, Told, Transcript, watched_in
from vfl.exposure.findings import Risk, attack_on_columns
from vfl.exposure.labels import best_ranking, rankings_from_row_sets
from vfl.objectives import Objective

# An attack looks at the first so many sets. The early trees follow the labels most closely.
MOST_SETS = 2048
# That leaves room for the new ones.
MOST_EARLIER_SPLITS = MOST_SETS // 8
_SAMPLE, _SENT, _CHOSEN = "sample", "sent", "chosen"

LABELS_SHOWN = Risk(
    attack="A host takes the sets of rows that it was sent or chose, and ranks the rows by their "
    "principal components and by a clustering of the rows that share nodes.",
    cure="`protocol: stackboost` lowers this to what the host's own columns show, and so does "
    "`params.partitions: hidden`.",
    warns=True,
)
LABELS_HIDDEN = Risk(
    attack="A host takes the sets of rows at its own splits that were chosen, and ranks the rows "
    "by their principal components and by a clustering of the rows that share nodes.",
    cure="`params.partitions` is hidden already. What is left comes from the host's own columns, "
    "and every protocol in which a host keeps its part of the model shows about that much.",
)
_STACKBOOST = "Training with `protocol: stackboost` lowers this far, since its host tells no sides."
COLUMNS_SHOWN = Risk(
    attack=attack_on_columns("the rows' sides of the host's splits"),
    cure=f"{_STACKBOOST} `params.partitions: hidden` lowers it a little, since a host then tells a "
    "row's side only at the splits that the row reaches.",
)
COLUMNS_HIDDEN = Risk(
    attack=attack_on_columns("the rows' ways through the host's splits"),
    cure=f"{_STACKBOOST} Fewer `params.n_estimators` lower it a little.",
)


def _unpack(packed: list[NDArray[np.uint8]], rows: int) -> Bits:
    if not packed:
        return np.zeros((0, rows), bool)
    return np.unpackbits(np.stack(packed), axis=1, count=rows).view(bool)


class SetsAtHosts:
    """At the guest: the sets of training rows that each host has been sent, or has chosen."""

    def __init__(self, split: Split, hosts: list[str], transcript: Transcript) -> None:
        self._train, self._hosts = split.train, hosts
        self.watched, _ = watched_in(split, LABEL_ROWS)
        self._transcript = transcript
        self._counts = Counter(tag.partition(" ")[2] for tag, _ in transcript.entries)

    def _note(self, kind: str, host: str | None, rows: Positions) -> None:
        if self._counts[host or ""] < MOST_SETS:
            self._add(kind, host, as_bits(rows, len(self._train)).take(self.watched))

    def _add(self, kind: str, host: str | None, of_watched_rows: Bits) -> None:
        self._counts[host or ""] += 1
        self._transcript.add(f"{kind} {host or ''}", np.packbits(of_watched_rows))

    def note_earlier(self, host: str, lefts: Bits) -> None:
        """With `--from`: the watched rows that go left at the host's first earlier splits."""
        for left in lefts:
            self._add(_CHOSEN, host, left)

    def note_sample(self, rows: Positions) -> None:
        if len(rows) < len(self._train):
            self._note(_SAMPLE, None, rows)

    def note_sent(self, host: str | None, rows: Positions) -> None:
        """None is every host."""
        self._note(_SENT, host, rows)

    def note_chosen(self, host: str, rows: Positions) -> None:
        """Validation rows may be among them."""
        self._note(_CHOSEN, host, rows[rows < len(self._train)])

    def exposure(self, objective: Objective) -> Measured:
        if not self._transcript.is_whole:
            return Measured(dict.fromkeys(self._hosts))
        rows, entries = self._train.take(self.watched), self._transcript.vectors(np.uint8)
        figures, evidence = {}, {}
        for host in self._hosts:
            own = [each for each in entries if each[0].partition(" ")[2] in ("", host)][:MOST_SETS]
            # The order in which several hosts have answered must not change the figure.
            own.sort(key=lambda each: (each[0], each[1].tobytes()))
            kinds = np.array([tag.partition(" ")[0] for tag, _ in own], str)
            sets = _unpack([packed for _, packed in own], len(rows))
            groups = [kinds == kind for kind in np.unique(kinds)]
            if len(groups) > 1:
                groups.append(np.ones(len(sets), bool))
            rankings = rankings_from_row_sets(sets, groups, len(objective.classes)) if own else ()
            figures[host] = best_ranking(objective, rows, rankings)
            evidence[host] = sets.T
        return Measured(figures, evidence)


def turns_of(told: Positions, goes_left: Bits, rows: Positions) -> Told:
    """Which of these rows are told to go left at a split, and which right."""
    is_told, left = as_bits(told, len(goes_left))[rows], goes_left[rows]
    return Told(np.column_stack([is_told & left, is_told & ~left]))


class SidesAtGuest:
    """At a host: the rows that it has told the guest go left or right at each of its splits."""

    def __init__(self, split: Split, transcript: Transcript) -> None:
        train, validation = self.watched_in_each = watched_in(split, COLUMN_ROWS)
        self._train, self._validation = split.train.take(train), split.validation.take(validation)
        self._watched = np.concatenate([train, len(split.train) + validation])
        self._transcript, self.sets = transcript, (split.train, split.validation)

    def note(self, told: Positions, goes_left: Bits) -> None:
        """`goes_left` is for all training and validation rows, and `told` picks among them."""
        if len(self._transcript.entries) < MOST_SETS:
            self._add(*turns_of(told, goes_left, self._watched).values.T)

    def _add(self, left: Bits, right: Bits) -> None:
        self._transcript.add("left", np.packbits(left))
        self._transcript.add("right", np.packbits(right))

    def note_earlier(self, turns: Bits) -> None:
        """With `--from`: the watched rows that go left and right at its first earlier splits."""
        for left, right in turns:
            self._add(left, right)

    def exposure(self, host: str) -> Measured:
        """The guest may hear more about validation rows than about training rows, or less."""
        told = _unpack(
            [packed for _, packed in self._transcript.vectors(np.uint8)], len(self._watched)
        ).T
        train, validation = np.split(told, [len(self._train)])
        if not self._transcript.is_whole:
            return Measured(dict.fromkeys(self._train.kinds), {host: train})
        figures = recoverable(self._train, train), recoverable(self._validation, validation)
        return Measured(worse_of(*figures), {host: train})
