"""The messages that both linear protocols have."""

from pydantic import NonNegativeFloat

from vfl.linear.convergence import Directive
from vfl.linear.params import LinearParams
from vfl.role.contents import Ciphertexts, Json
from vfl.role.context import Party
from vfl.role.messages import TO_HOST, Message

RESIDUALS = Message("residuals", TO_HOST, Ciphertexts(), "d for each row.", reveals=None)
DIRECTIVE = Message[Directive](
    "directive",
    TO_HOST,
    Json(Directive),
    "The curvature for a step, and whether to restart or stop.",
    reveals="When the loss rises or settles, and its curvature to a power of two, which can hint "
    "at the rate of positives, at the spread of counts against their mean, and at the row weights.",
)
L1 = Message[float](
    "l1",
    TO_HOST,
    Json(NonNegativeFloat),
    "With `params.l1`, that over the rows' weight and the targets' scale.",
    reveals="The scale of numeric targets, if the host knows or guesses the guest's `params.l1`. "
    "Its own job may have any other value above 0.",
    is_optional=True,
)
OWN_GRADIENT = (
    "The gradient of its own columns in each step: how they correlate with the residuals. A column "
    "that singles out a row shows that row's residual. With whole counts, a column of categories "
    "shows their mean."
)


def send_l1(party: Party, l1: float) -> None:
    for host in party.hosts if party.params(LinearParams).l1 else ():
        host.send(L1, l1)


def receive_l1(party: Party) -> float:
    return party.guest.receive(L1) if party.params(LinearParams).l1 else 0.0
