"""Going on from an earlier model: its trees score the new rows, and further trees follow them."""

import numpy as np

from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.exposure.trees import MOST_EARLIER_SPLITS, SetsAtHosts, SidesAtGuest
from vfl.model.state import History
from vfl.role.answers import ReceivedAnswers, answers_message, send_answers
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import TO_HOST, Message, Natural
from vfl.trees.booster import BoosterState
from vfl.trees.margins import MarginState, RoundMargins
from vfl.trees.model import GuestTrees, HostSplits, splits_of
from vfl.trees.prediction import TreeScorer, answer, sides_in, turns_in

ROUNDS = Message[int](
    "earlier rounds",
    TO_HOST,
    Json(Natural),
    "With `--from`, the rounds that the earlier model has kept.",
    reveals=None,
    is_optional=True,
)
SIDES = answers_message(
    "earlier sides",
    "With `--from`, which rows go left at each of its splits in the earlier model.",
    reveals="What `vfl predict` with the earlier model would tell about the training and the "
    "validation rows.",
    is_optional=True,
)
MESSAGES = (ROUNDS, SIDES)


def send_rounds(party: Party, model: GuestTrees) -> None:
    has_depth = any(len(list(splits_of(tree))) > 1 for tree in model.trees)
    if has_depth and party.job.params.is_additive:
        raise InputError(
            "`params.max_depth: 1` gives a table of points, and the earlier model's deeper trees "
            "have no place in one. Keep its depth, or train anew.",
            public=True,
        )
    for host in party.hosts:
        host.send(ROUNDS, model.rounds)


def score_with_hosts(
    party: Party, split: Split, model: GuestTrees, seen: SetsAtHosts
) -> BoosterState:
    scorer, margins = TreeScorer(model, None, dict.fromkeys(party.job.hosts, ())), []
    for rows in (split.train, split.validation):
        watched = seen.watched if rows is split.train else seen.watched[:0]
        answers = {
            host.name: ReceivedAnswers(host, SIDES, scorer.widths[host.name], len(rows), watched)
            for host in party.hosts
        }
        margins.append(scorer.score(rows, answers, explain=False).margins)
        for host, own in answers.items() if len(watched) else ():
            splits = min(MOST_EARLIER_SPLITS, len(model.host_splits(host)))
            seen.note_earlier(host, sides_in(own.of_watched_rows, splits))
    # The earlier trees' margins are not known by party.
    now = RoundMargins(np.concatenate(margins), parts=None)
    return BoosterState(MarginState(now), History(model.trees))


def answer_the_guest(party: Party, split: Split, model: HostSplits, told: SidesAtGuest) -> None:
    sent = [
        send_answers(party, SIDES, answer(model, rows, {}), watched)
        for rows, watched in zip((split.train, split.validation), told.watched_in_each, strict=True)
    ]
    told.note_earlier(turns_in(np.concatenate(sent), model, MOST_EARLIER_SPLITS))
