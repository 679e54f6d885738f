"""Scoring with StackBoost. A host's answer is its scores, in 6 bits each.

For reasons, a host that discloses names adds a byte for each score and name, and one for its other
columns: their TreeSHAP values, in levels.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats
from vfl.data import shards
from vfl.data.rows import Rows
from vfl.data.rules import RuleSet, Sides
from vfl.exposure.stack import COLUMNS
from vfl.model.reasons import Players
from vfl.role.answers import (
    Answering,
    Answers,
    AnswerSource,
    Named,
    Prediction,
    Scored,
    Scorer,
    answers_message,
)
from vfl.stack.levels import Levels, from_bits, levels_of, steps_of, to_bits
from vfl.stack.model import HostScores, Score, StackedTrees, Term
from vfl.stack.multipliers import values_of
from vfl.stack.terms import LEVEL_BITS, LEVELS
from vfl.trees.forest import Forest
from vfl.trees.prediction import TreeScorer, runs_of, stack_sides
from vfl.trees.shapley import Explainer

# An attack looks at the first so many numbers of an answer.
_MOST_TOLD = 300

ANSWERS = answers_message(
    "scores",
    "Each row's scores, in 6 bits each.",
    reveals="Each scored row's rounded scores. A score that rests on one column shows that column.",
)
NAMED_ANSWERS = answers_message(
    "parts",
    "With `disclose` and `--reasons`, in place of `scores`: those, and each public name's part of "
    "them, rounded alike.",
    reveals="Each disclosed name's part of each scored row's scores. For a name of one column, "
    "that sorts the rows into bands of the column.",
    is_optional=True,
)


def _width(scores: int) -> int:
    return -(-LEVEL_BITS * scores // 8)


def _levels_in(answers: Answers, scores: int) -> Levels:
    bits = np.unpackbits(answers[:, : _width(scores)], axis=1, count=LEVEL_BITS * scores)
    return from_bits(bits.view(bool))


def _parts(score: Score, rows: Rows, named: Named) -> NDArray[np.int8]:
    """Of each name, and last of the other columns."""
    others = max(named.values()) + 1
    parts = np.zeros((len(rows), others + 1))
    for part in score.parts:
        columns = sorted(part.used_columns())
        places = [named.get(column, others) for column in columns]
        if len(set(places)) == 1:
            parts[:, places[0]] += steps_of(score, part, rows)
            continue
        # The base comes first in a table of contributions.
        player_of = [1 + named.get(split.rule.column, others) for split in part.own_splits()]
        forest, rules = Forest(part, []), RuleSet([split.rule for split in part.own_splits()])
        explainer, runs = (
            Explainer(forest, player_of, 2 + others),
            runs_of(len(rows), len(player_of)),
        )
        for run, sides in zip(runs, rules.sides(rows, runs, rules.gaps(rows)), strict=True):
            table = explainer.contributions(sides, np.zeros((run.stop - run.start, 1)))
            parts[run] += np.rint(table[:, 1:] / score.step)
    return np.asarray(np.clip(parts, 1 - LEVELS, LEVELS - 1), np.int8)


def answer(model: HostScores, rows: Rows, named: Named) -> Answering:
    scores = len(model.scores)
    width = _width(scores) + (scores * (max(named.values()) + 2) if named else 0)

    def batch(some: Rows) -> Answers:
        parts = [_parts(score, some, named).view(np.uint8) for score in model.scores if named]
        return np.hstack([np.packbits(to_bits(levels_of(model.scores, some)), axis=1), *parts])

    def tell(answers: Answers) -> NDArray[Any]:
        parts = answers[:, _width(scores) :].view(np.int8)
        return np.hstack([_levels_in(answers, scores), parts[:, parts.any(axis=0)]])[:, :_MOST_TOLD]

    runs = shards.cut(len(rows), max(1, (1 << 24) // max(width, 16)))
    batches = (batch(rows.take(np.arange(run.start, run.stop))) for run in runs)
    return Answering(len(rows), width, batches, tell)


def _divided(total: Floats, parts: Floats, sizes: Floats) -> Floats:
    """Each gets its part, and of what the `total` has beyond them a share by its size.

    Parts of one sign thus divide it in their proportion, and parts that cancel do no harm. Where
    all sizes are 0, the last gets all.
    """
    sizes = np.abs(sizes)
    sizes[:, -1] += ~sizes.any(axis=1)
    # Running sums add in order, so a row's result does not depend on the rows around it.
    rest = total - parts.cumsum(axis=1)[:, -1]
    return np.asarray(parts + sizes * (rest / sizes.cumsum(axis=1)[:, -1])[:, None])


class StackScorer(Scorer):
    def __init__(
        self, model: StackedTrees, players: Players | None, hosts: Mapping[str, Sequence[int]]
    ) -> None:
        self._model, self._players = model, players
        # The correction is added last, as in training.
        self._forest = forest = Forest(model.model_copy(update={"correction": 0.0}), list(hosts))
        self._rules = RuleSet([split.rule for split in forest.own])
        # For each host, the places of its terms among all.
        self._places = {
            host: np.flatnonzero([term.party == host for term in model.terms]) for host in hosts
        }
        cuts = [(host, each.split) for host, own in forest.of_host.items() for each in own]
        self._cut_terms = np.array([self._places[h][at // LEVELS] for h, at in cuts], np.intp)
        self._cut_levels = np.array([at % LEVELS for _, at in cuts], np.uint8)[:, None]
        self.widths = {
            host: _width(len(own)) + len(own) * self._count_parts(host)
            for host, own in self._places.items()
        }
        if players is not None:
            player_of = [players.of_column[split.rule.column] for split in forest.own]
            player_of += [players.of_host[host][-1] for host, _ in cuts]
            self._explainer = Explainer(forest, player_of, len(players.titles))
            self._first = TreeScorer(model.first_trees(), players, {})

    def _count_parts(self, host: str) -> int:
        names = self._players.names[host] if self._players else ()
        return len(names) + 1 if names else 0

    def score(self, rows: Rows, answers: Mapping[str, AnswerSource], explain: bool) -> Scored:
        levels, parts = np.empty((len(rows), len(self._model.terms)), np.uint8), {}
        for host, places in self._places.items():
            own = answers[host][0 : len(rows)]
            levels[:, places] = _levels_in(own, len(places))
            shape = len(rows), len(places), self._count_parts(host)
            parts[host] = own[:, _width(len(places)) :].view(np.int8).reshape(shape)
        return self.score_levels(rows, levels, parts if explain else None)

    def score_levels(
        self, rows: Rows, levels: Levels, parts: Mapping[str, NDArray[np.int8]] | None = None
    ) -> Scored:
        """`levels` has a column for each term. It explains if it is given the hosts' `parts`."""
        model, forest = self._model, self._forest
        multipliers = [values_of(term.multiplier, model, rows) for term in model.terms]
        scores = [
            term.weight * (levels[:, at] - float(term.centre))
            for at, term in enumerate(model.terms)
        ]
        added = np.zeros((len(rows), len(model.base_margins)))
        for term, m, f in zip(model.terms, multipliers, scores, strict=True):
            added[:, term.output] += m * f
        runs, margins, tables = runs_of(len(rows), len(forest.splits)), [], []
        for run, own in zip(
            runs, self._rules.sides(rows, runs, self._rules.gaps(rows)), strict=True
        ):
            sides = stack_sides([own, Sides(levels[run].T[self._cut_terms] < self._cut_levels)])
            margins.append(forest.margins(sides) + added[run] + model.correction)
            if parts is not None:
                tables.append(self._explainer.contributions(sides, margins[-1]))
        scored = np.concatenate(margins)
        if parts is None:
            return Scored(scored)
        table, highest = np.concatenate(tables), scored.argmax(axis=1)
        table[:, 0] += model.correction
        # Each term's part of a level that goes to its host.
        slopes = np.zeros(levels.shape)
        for at, (term, m, f) in enumerate(zip(model.terms, multipliers, scores, strict=True)):
            share = (highest == term.output) * (m if term.multiplier is None else m / 2)
            slopes[:, at] = share * term.weight
            self._credit(table, term, rows, share * f)
        for host, own_parts in parts.items():
            self._divide_by_name(table, host, own_parts, slopes, highest)
        return Scored(scored, table)

    def _credit(self, table: Floats, term: Term, rows: Rows, amounts: Floats) -> None:
        """A multiplier and a score are both centred, so each has half of their product."""
        players = self._players
        assert players is not None
        table[:, players.of_host[term.party][-1]] += amounts
        if term.multiplier is None:
            return
        if term.multiplier.column is not None:
            table[:, players.of_column[term.multiplier.column]] += amounts
            return
        first = self._first.score(rows, {}, explain=True).contributions
        assert first is not None
        # The base comes last here, and so takes what no column has caused.
        places = [*players.of_column.values(), 0]
        first[:, 0] = 0
        table[:, places] += _divided(amounts, 0 * first[:, places], first[:, places])

    def _divide_by_name(
        self,
        table: Floats,
        host: str,
        parts: NDArray[np.int8],
        slopes: Floats,
        highest: NDArray[Any],
    ) -> None:
        assert self._players is not None
        if not parts.size:
            return
        places, terms = self._players.of_host[host], self._places[host]
        direct, sizes = np.zeros((2, len(table), len(places)))
        for own, at in zip(parts.swapaxes(0, 1), terms, strict=True):
            direct += slopes[:, at, None] * own
            sizes += np.abs(own) * (highest == self._model.terms[at].output)[:, None]
        table[:, places] = _divided(table[:, places[-1]], direct, sizes)


PREDICTION = Prediction(
    guest_model=StackedTrees,
    host_model=HostScores,
    answer=answer,
    scorer=StackScorer,
    answers=ANSWERS,
    named_answers=NAMED_ANSWERS,
    column_risk=COLUMNS,
    has_thresholds=True,
)
