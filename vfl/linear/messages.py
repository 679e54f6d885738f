"""The messages that both linear protocols have."""

from vfl.linear.convergence import Directive
from vfl.role.contents import Ciphertexts, Json
from vfl.role.messages import TO_HOST, Message

RESIDUALS = Message("residuals", TO_HOST, Ciphertexts(), "d for each row.", reveals=None)
DIRECTIVE = Message[Directive](
    "directive",
    TO_HOST,
    Json(Directive),
    "The curvature for a step, and whether to restart or stop.",
    reveals="When the loss rises or settles, and its curvature to a power of two, which can hint "
    "at the rate of positives and at the row weights.",
)
OWN_GRADIENT = (
    "The gradient of its own columns in each step: how they correlate with the residuals. A column "
    "that singles out a row shows that row's residual."
)
