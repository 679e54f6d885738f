"""Scoring with trees. A host's answer is a bit for each of its splits: whether the row goes left.

If any row has a gap that training never saw, a second bit for each split says where. Where the
model has tops, the bits are 0 at a split that no score and no contribution depends on. Those bits
are all that reasons need from a host that is one player. A host that discloses names also tells the
player of each split.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from vfl.arrays import Bits, Positions
from vfl.data import shards
from vfl.data.rows import Rows
from vfl.data.rules import RuleSet, Sides
from vfl.exposure.evidence import Told
from vfl.exposure.trees import MOST_SETS
from vfl.model.reasons import Players
from vfl.role.answers import (
    Answering,
    Answers,
    AnswerSource,
    Finish,
    Named,
    Scored,
    Scorer,
    UnfitAnswersError,
)
from vfl.role.contents import Json, Numbers
from vfl.role.messages import TO_GUEST, Message, Natural
from vfl.storage import checksum
from vfl.trees.forest import Forest
from vfl.trees.model import ROOT_PATH, GuestTrees, HostSplits, Top
from vfl.trees.shapley import Explainer

# The player of a split whose column has no public name.
_REMAINDER = -1
_SIDES_AT_ONCE = 1 << 24

PLAYERS = Message(
    "players",
    TO_GUEST,
    Numbers(np.int32),
    "With `disclose` and `--reasons`, the public name of each of its splits, if it has one.",
    reveals="Which of a host's splits belong to each disclosed name, but not their thresholds. "
    "With the rows' sides, that sorts the scored rows into bands of a disclosed column.",
    is_optional=True,
)
WIDTH = Message[int](
    "width",
    TO_GUEST,
    Json(Natural),
    "The bytes of an answer, which double if a row has a gap that training never saw.",
    reveals="Whether any row of a host has a gap in a column that had none in training. The sides "
    "then say which scored rows have, and at which splits, and so that those splits may share a "
    "column. Such a row takes both sides there.",
)


def runs_of(rows: int, splits: int) -> list[slice]:
    return shards.cut(rows, max(1, _SIDES_AT_ONCE // max(1, splits)))


def _width(splits: int) -> int:
    return -(-splits // 8)


def _turns_taken(tops: list[Top], sides: Sides, player_of: Sequence[int]) -> Bits:
    """Whether each row goes left at each split, and whether right, as (splits, 2, rows).

    It does neither where a split of the same player has sent it elsewhere, since no score and no
    contribution depends on that side. With one player, these are the turns of the row's own way.
    """
    turns = np.stack(sides.ways(), axis=1)
    for top in tops:
        for path, number in sorted(top.items()):
            below = path
            while below > ROOT_PATH and player_of[top[below // 2]] != player_of[number]:
                below //= 2
            if below > ROOT_PATH:
                turns[number] &= turns[top[below // 2], below % 2]
    return turns


def sides_in(answers: Answers, splits: int, most: int | None = None) -> Sides:
    """Of the shape (splits, rows), or for only the first `most` of the splits."""
    count = splits if most is None else min(splits, most)
    width = _width(splits)
    halves = [answers[:, :width], answers[:, width:]] if answers.shape[1] > width else [answers]
    return Sides(*(np.unpackbits(each, axis=1, count=count).view(bool).T for each in halves))


def turns_in(answers: Answers, model: HostSplits, most: int, player_of: Sequence[int] = ()) -> Bits:
    """Which rows go left and right at the first `most` splits, in the shape (splits, 2, rows)."""
    splits = min(most, len(model.splits))
    # A split has a higher number than those above it.
    tops = [{path: at for path, at in top.items() if at < splits} for top in model.tops()]
    return _turns_taken(tops, sides_in(answers, len(model.splits), most), player_of or [0] * splits)


def answer(model: HostSplits, rows: Rows, named: Named) -> Answering:
    player_of, own_tops = (
        [named.get(rule.column, _REMAINDER) for rule in model.splits],
        model.tops(),
    )

    rules = RuleSet(model.splits)
    gaps = rules.gaps(rows)

    def batches() -> Iterator[Answers]:
        for sides in rules.sides(rows, runs_of(len(rows), len(player_of)), gaps):
            left, right = sides.ways()
            if own_tops:
                left, right = _turns_taken(own_tops, sides, player_of).swapaxes(0, 1)
            bits = [left & ~right, left & right] if gaps else [left]
            yield np.hstack([np.packbits(each.T, axis=1) for each in bits])

    def tell(answers: Answers) -> Told:
        turns = turns_in(answers, model, MOST_SETS, player_of)
        # At a split that all rows reach, those on the right tell nothing more.
        is_news = np.stack(
            [np.ones(len(turns), bool), ~np.all(turns[:, 0] | turns[:, 1], axis=1)], axis=1
        )
        own = checksum({"model": model.fingerprint(), "players": player_of})
        names = [f"{own} {at}" for at in np.flatnonzero(is_news)[:MOST_SETS]]
        return Told(turns[is_news][:MOST_SETS].T, names)

    width = _width(len(player_of)) * (2 if gaps else 1)
    return Answering(len(rows), width, batches(), tell, player_of if named else ())


class TreeScorer(Scorer):
    def __init__(
        self, model: GuestTrees, players: Players | None, hosts: Mapping[str, Sequence[int]]
    ) -> None:
        self._forest = forest = Forest(model, list(hosts))
        self._rules = RuleSet([split.rule for split in forest.own])
        self.widths = {host: _width(len(splits)) for host, splits in forest.of_host.items()}
        self._explainer = None
        if players is not None:
            player_of = [players.of_column[split.rule.column] for split in forest.own]
            for host, told in hosts.items():
                player_of += _players_of_splits(players, host, told, len(forest.of_host[host]))
            if model.why_no_reasons() is None:
                self._explainer = Explainer(forest, player_of, len(players.titles))

    def takes(self, host: str, width: int) -> bool:
        return width in (self.widths[host], 2 * self.widths[host])

    def first_gaps(self, host: str, answers: Answers) -> Positions:
        if answers.shape[1] == (width := self.widths[host]):
            return super().first_gaps(host, answers)
        return np.flatnonzero(answers[:, width:].any(axis=1))

    def score(self, rows: Rows, answers: Mapping[str, AnswerSource], explain: bool) -> Scored:
        return self._finish(self._own_sides(rows), answers, explain)

    def begin(self, rows: Rows) -> Finish:
        return partial(self._finish, list(self._own_sides(rows)))

    def _own_sides(self, rows: Rows) -> Iterable[tuple[slice, Sides]]:
        runs = runs_of(len(rows), len(self._forest.splits))
        return zip(runs, self._rules.sides(rows, runs, self._rules.gaps(rows)), strict=True)

    def _finish(
        self,
        own_sides: Iterable[tuple[slice, Sides]],
        answers: Mapping[str, AnswerSource],
        explain: bool,
    ) -> Scored:
        forest, margins, contributions = self._forest, [], []
        for run, own in own_sides:
            theirs = (
                sides_in(answers[host][run], len(each)) for host, each in forest.of_host.items()
            )
            sides = stack_sides([own, *theirs])
            margins.append(forest.margins(sides))
            if explain:
                assert self._explainer is not None
                contributions.append(self._explainer.contributions(sides, margins[-1]))
        return Scored(np.concatenate(margins), np.concatenate(contributions) if explain else None)


def stack_sides(parties: list[Sides]) -> Sides:
    if len(parties) == 1:
        return parties[0]
    left = np.concatenate([each.left for each in parties])
    if all(each.gaps is None for each in parties):
        return Sides(left)
    gaps = [np.zeros_like(each.left) if each.gaps is None else each.gaps for each in parties]
    return Sides.of(left, np.concatenate(gaps))


def _players_of_splits(players: Players, host: str, told: Sequence[int], splits: int) -> list[int]:
    """As positions in a table of contributions. A host without names need not tell any."""
    names = len(players.names[host])
    told = told if names else [_REMAINDER] * splits
    if len(told) != splits or not set(told) <= set(range(_REMAINDER, names)):
        raise UnfitAnswersError(host)
    return [players.of_host[host][each] for each in told]
