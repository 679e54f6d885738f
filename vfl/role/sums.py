"""Hosts' scores that add up to a margin. With several hosts, the guest learns only their sum.

Scores are integers, for one output after another. A host's answer for a row is its scores, and then
for reasons each disclosed name's part of each of them.
"""

from collections.abc import Callable, Mapping

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.exposure.evidence import Told
from vfl.role import masks
from vfl.role.answers import Answering, Answers, AnswerSource, UnfitAnswersError, answers_message
from vfl.role.contents import Numbers
from vfl.role.context import Party
from vfl.role.masks import SUMMAND
from vfl.role.messages import TO_GUEST, Message

_PART = np.dtype("<f8")
# An attack looks at the first so many numbers of an answer.
_MOST_TOLD = 300

_HOLDS = "Its part of each row's score. With several hosts, under masks that cancel in the sum."
_REVEALS = "The hosts' summed part of the score of each row that is scored."

FINAL_SCORES = Message("final scores", TO_GUEST, Numbers(SUMMAND), _HOLDS, _REVEALS)
ANSWERS = answers_message("final scores", _HOLDS, _REVEALS)
NAMED_ANSWERS = answers_message(
    "parts",
    "With `disclose` and `--reasons`, in place of `final scores`: those, and each public name's "
    "part of them.",
    reveals="Each disclosed name's part of each scored row's score. For a name of one column, that "
    "is the column itself, up to a scale and a shift. It can take these parts off the hosts' sum, "
    "so a host whose fellow hosts disclose everything has no mask left.",
    is_optional=True,
)
MESSAGES = (*masks.MESSAGES, FINAL_SCORES)


def send_final_scores(party: Party, scores: Integers) -> None:
    """At the end of training."""
    [mask] = masks.exchange_keys(party).of([b""], len(scores))
    party.guest.send(FINAL_SCORES, scores + mask)


def relay_keys_and_receive_sum(party: Party, count: int) -> Integers:
    masks.relay_keys(party)
    total = np.zeros(count, np.int64)
    for host in party.hosts:
        total += host.receive(FINAL_SCORES, count)
    return total


def answer_with(
    scores: Integers, outputs: int, parts: Floats | None, names: Callable[[], list[str]]
) -> Answering:
    """`parts` has a row for each output and name, and a column for each row that is scored.

    `names` gives those of `Told`.
    """
    columns = [scores.reshape(outputs, -1).T.astype(SUMMAND, order="C")]
    if parts is not None:
        columns.append(parts.T.astype(_PART, order="C"))
    answers = np.hstack([each.view(np.uint8) for each in columns])

    def tell(some: Answers) -> Told:
        values = np.hstack([some.view(SUMMAND)[:, :outputs], some.view(_PART)[:, outputs:]])
        return Told(values[:, :_MOST_TOLD], names()[:_MOST_TOLD])

    return Answering(len(answers), answers.shape[1], iter([answers]), tell, summands=outputs)


def width_of(outputs: int, names: int) -> int:
    return outputs * (SUMMAND.itemsize + _PART.itemsize * names)


def add_up(
    answers: Mapping[str, AnswerSource], outputs: int, rows: int
) -> tuple[Integers, dict[str, Floats]]:
    """The sum of the hosts' scores, and each host's parts."""
    total, parts = np.zeros(outputs * rows, np.int64), {}
    for host, source in answers.items():
        own = source[0:rows]
        total += own.view(SUMMAND)[:, :outputs].T.ravel()
        parts[host] = own.view(_PART)[:, outputs:].T
        if not np.isfinite(parts[host]).all():
            raise UnfitAnswersError(host)
    return total, parts
