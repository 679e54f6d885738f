"""Going on from an earlier model: its trees score the new rows, and further trees follow them."""

from dataclasses import replace
from functools import partial

import numpy as np

from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.exposure.trees import MOST_EARLIER_SPLITS, SetsAtHosts, SidesAtGuest
from vfl.model.state import History
from vfl.objectives import Objective
from vfl.role.answers import ReceivedAnswers, receive_width, send_answers, told_about
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party, Site
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.trees.booster import BoosterState
from vfl.trees.margins import MarginState, RoundMargins, chances_of_absent_classes
from vfl.trees.model import GuestTrees, HostSplits
from vfl.trees.prediction import WIDTH, TreeScorer, answer, sides_in, turns_in

ROUNDS = Message[int](
    "earlier rounds",
    TO_HOST,
    Json(Natural),
    "With `--from`, the rounds that the earlier model has kept.",
    reveals=None,
    is_optional=True,
)
SIDES = Message(
    "earlier sides",
    TO_GUEST,
    Numbers(np.uint8),
    "With `--from`, which rows go left at each of its splits in the earlier model.",
    reveals="What `vfl predict` with the earlier model would tell about the training and the "
    "validation rows.",
    is_optional=True,
)
EARLIER_WIDTH = replace(
    WIDTH,
    name="earlier width",
    holds="With `--from`, the bytes of an answer to the earlier model.",
    reveals=SIDES.reveals,
    is_optional=True,
)
MESSAGES = (ROUNDS, EARLIER_WIDTH, SIDES)


def require_additive(site: Site, is_additive: bool) -> None:
    """Of the earlier model, if the job's model is to be."""
    if not is_additive and site.job.params.is_additive:
        raise InputError(
            "`params.max_depth: 1` gives a table of points, and the earlier model's deeper trees "
            "have no place in one. Keep its depth, or train anew.",
            public=True,
        )


def send_rounds(party: Party, model: GuestTrees) -> None:
    require_additive(party, model.is_additive)
    for host in party.hosts:
        host.send(ROUNDS, model.rounds)


def score_with_hosts(
    party: Party, split: Split, objective: Objective, model: GuestTrees, seen: SetsAtHosts
) -> BoosterState:
    uncorrected = model.model_copy(update={"correction": 0.0})
    scorer, margins = TreeScorer(uncorrected, None, dict.fromkeys(party.job.hosts, ())), []
    for rows in (split.train, split.validation):
        watched = seen.watched if rows is split.train else seen.watched[:0]
        answers = {
            host.name: ReceivedAnswers(
                host, SIDES, receive_width(host, EARLIER_WIDTH, scorer), len(rows), watched
            )
            for host in party.hosts
        }
        margins.append(scorer.score(rows, answers, explain=False).margins)
        for host, own in answers.items() if len(watched) else ():
            sides = sides_in(own.of_watched_rows, len(model.host_splits(host)), MOST_EARLIER_SPLITS)
            seen.note_earlier(host, sides.left)
    # The earlier trees' margins are not known by party.
    now = RoundMargins(np.concatenate(margins), parts=None)
    absent = chances_of_absent_classes(objective, split.train, margins[0])
    return BoosterState(MarginState.new(now, absent), History(model.trees))


def answer_the_guest(party: Party, split: Split, model: HostSplits, told: SidesAtGuest) -> None:
    turns = []
    for rows, watched in zip((split.train, split.validation), told.watched_in_each, strict=True):
        party.terms.admit_telling([rows], partial(told_about, answer, model, rows, {}))
        answering = answer(model, rows, {})
        party.guest.send(EARLIER_WIDTH, answering.width)
        sent = send_answers(party, SIDES, answering, watched)
        turns.append(turns_in(sent, model, MOST_EARLIER_SPLITS))
    told.note_earlier(np.concatenate(turns, axis=2))
