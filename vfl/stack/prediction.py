"""Scoring with StackBoost. A host's answer is its scores, in 6 bits each.

For reasons, a host that discloses names adds a byte for each score and name, and one for its other
columns: their TreeSHAP values, in levels.
"""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from vfl.data import shards
from vfl.data.rows import Rows
from vfl.data.rules import RuleSet, Sides
from vfl.exposure.evidence import Told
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
    name_parts,
)
from vfl.stack.levels import Levels, from_bits, levels_of, to_bits
from vfl.stack.model import HostScores, StackedTrees
from vfl.stack.multipliers import values_of
from vfl.stack.reasons import Parts, Product, Reasons, parts_of
from vfl.stack.terms import LEVEL_BITS, LEVELS
from vfl.trees.forest import Forest
from vfl.trees.prediction import runs_of, stack_sides

_BYTES_AT_ONCE = 1 << 24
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


def _width(scores: int, names: int = 0) -> int:
    """The bytes of an answer."""
    return -(-LEVEL_BITS * scores // 8) + (scores * (names + 1) if names else 0)


def _unpack(answers: Answers, scores: int) -> tuple[Levels, Parts]:
    """Both are by row and by score."""
    packed, parts = np.split(answers, [_width(scores)], axis=1)
    levels = from_bits(np.unpackbits(packed, axis=1, count=LEVEL_BITS * scores).view(bool))
    return levels, parts.view(np.int8).reshape(*levels.shape, parts.shape[1] // max(scores, 1))


def answer(model: HostScores, rows: Rows, named: Named) -> Answering:
    def batch(run: slice) -> Answers:
        some = rows.take(np.arange(run.start, run.stop))
        parts = [parts_of(score, some, named).view(np.uint8) for score in model.scores if named]
        return np.hstack([np.packbits(to_bits(levels_of(model.scores, some)), axis=1), *parts])

    def tell(answers: Answers) -> Told:
        levels, parts = _unpack(answers, len(model.scores))
        names, is_used = [score.fingerprint() for score in model.scores], parts.any(axis=0)
        names += compress(name_parts(names, named, parts.shape[2]), is_used.ravel())
        return Told(np.hstack([levels, parts[:, is_used]])[:, :_MOST_TOLD], names[:_MOST_TOLD])

    width = _width(len(model.scores), max(named.values(), default=-1) + 1)
    runs = shards.cut(len(rows), max(1, _BYTES_AT_ONCE // max(width, 16)))
    return Answering(len(rows), width, map(batch, runs), tell)


class StackScorer(Scorer):
    def __init__(
        self, model: StackedTrees, players: Players | None, hosts: Mapping[str, Sequence[int]]
    ) -> None:
        self._model = model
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
            host: _width(len(own), len(players.names[host]) if players else 0)
            for host, own in self._places.items()
        }
        self._reasons = None
        if players is not None and model.why_no_reasons() is None:
            self._reasons = Reasons(model, forest, players)

    def score(self, rows: Rows, answers: Mapping[str, AnswerSource], explain: bool) -> Scored:
        levels, parts = np.empty((len(rows), len(self._model.terms)), np.uint8), {}
        for host, places in self._places.items():
            levels[:, places], parts[host] = _unpack(answers[host][0 : len(rows)], len(places))
        return self.score_levels(rows, levels, parts if explain else None)

    def score_levels(
        self, rows: Rows, levels: Levels, parts: Mapping[str, Parts] | None = None
    ) -> Scored:
        """`levels` has a column for each term. It explains if it is given the hosts' `parts`."""
        model, reasons = self._model, None if parts is None else self._reasons
        products = [
            Product(term, values_of(term.multiplier, model, rows), term.scores_at(own))
            for term, own in zip(model.terms, levels.T, strict=True)
        ]
        margins = np.zeros((len(rows), len(model.base_margins)))
        for term, multipliers, scores in products:
            margins[:, term.output] += multipliers * scores

        runs, tables = runs_of(len(rows), len(self._forest.splits)), []
        of_columns = self._rules.sides(rows, runs, self._rules.gaps(rows))
        for run, own in zip(runs, of_columns, strict=True):
            sides = stack_sides([own, Sides(levels[run].T[self._cut_terms] < self._cut_levels)])
            margins[run] = margins[run] + self._forest.margins(sides) + model.correction
            if reasons is not None:
                tables.append(reasons.of_trees(sides, margins[run]))
        if reasons is None or parts is None:
            return Scored(margins)
        table = np.concatenate(tables)
        reasons.add_terms(table, rows, margins.argmax(axis=1), products, parts)
        return Scored(margins, table)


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
