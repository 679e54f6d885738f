"""After the last round, the guest judges from what it already knows whether training has worked."""

from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.linear.features import SCALE
from vfl.linear.losses import Loss, Taylor
from vfl.linear.params import LinearParams
from vfl.role.context import Site

# Of what the model has gained over a constant score. This share is worth about 0.005 of AUC.
_TOLERATED_SHARE = 0.03
# A log-likelihood that differs by less over all rows is within the noise of the sample.
_NOISE = 10.0
# Rounding the scores moves the mean loss by less.
_ROUNDING = 1e-5
# The fall of the loss is taken to go on for at most this many more spans.
_HORIZON = 10
_SHORT_SPAN = 15
# Rows this far below the weights' root mean square are mostly lost to rounding.
_LIGHT = 1 / 512
_NOT_CONVERGED = "Training has not converged"


class Progress(NamedTuple):
    """In units of the mean loss."""

    # Over the best constant score.
    gained: float
    # An estimate of what further training would gain.
    left: float
    rows: int
    epochs: int
    heavy_rows: bool

    @property
    def falls_short(self) -> bool:
        # The optimum is at least as good as a constant.
        left = max(self.left, -self.gained)
        return left > max(_TOLERATED_SHARE * self.gained, _NOISE / self.rows, _ROUNDING)

    @property
    def is_at_the_start(self) -> bool:
        return self.gained <= self.left


def measure(
    loss: Loss, losses: list[float], batches: int, z: Integers, own_gain: float
) -> Progress:
    """Takes each epoch's loss, the final scores, and what the guest could still gain by itself."""

    def mean_loss(scores: Integers) -> float:
        return float(loss.evaluate(scores, slice(None)).loss / loss.weights.sum())

    def of_constants(scores: Floats) -> float:
        return mean_loss(np.rint(scores * SCALE).astype(np.int64).repeat(rows))

    rows = len(loss.labels)
    constant = of_constants(loss.best_constants())
    final = mean_loss(z)
    if batches == 1:
        course = [*losses, final]
    elif len(losses) > 2:
        # An epoch's loss has the noise of its steps in it, so the final one would seem a fall.
        course = losses
    else:
        course = [of_constants(loss.first_intercepts), *losses, final]
    rise = final - min(course[len(course) // 2 :])
    ordinary = _ordinary_share(loss.given_weights)
    left = max(_fall_to_come(course) / ordinary, rise, own_gain)
    return Progress(constant - final, left, rows, len(losses), heavy_rows=ordinary < 0.9)


def _ordinary_share(weights: Floats) -> float:
    """A few heavy rows are soon fitted, and the progress on all others is this part of the loss."""
    return float(np.minimum(weights, np.quantile(weights[weights > 0], 0.99)).sum() / weights.sum())


def _fall_to_come(course: list[float]) -> float:
    if len(course) < 3:
        return course[0] - course[-1]
    third = max(1, (len(course) - 1) // 3)
    # In a long run, a quick early fall would hide a slow one that goes on.
    return max(_continue_fall(course, span) for span in (third, min(third, _SHORT_SPAN)))


def _continue_fall(course: list[float], span: int) -> float:
    """Continues the falls in the last two spans of epochs as a geometric series."""
    earlier, later = course[-1 - 2 * span] - course[-1 - span], course[-1 - span] - course[-1]
    travelled = np.abs(np.diff(course[-1 - 2 * span :])).sum()
    if min(earlier, later) <= 0 or travelled > 1.2 * (earlier + later):
        # The loss swings, so only a new low counts.
        return min(course[:-span]) - min(course)
    return later * later / max(earlier - later, later / _HORIZON)


def flag_shortfall(site: Site, progress: Progress, *, alone: bool) -> None:
    """`alone` is for the guest-only model, which needs no warning if the joint one has had it."""
    params = site.params(LinearParams)
    # With a tiny rate, even the fall that is to come is lost in the rounding.
    crawls = params.learning_rate is not None and not alone and progress.is_at_the_start
    warned = any(flag.startswith(_NOT_CONVERGED) for flag in site.log.flags)
    if warned or not (progress.falls_short or crawls):
        return
    if alone:
        finding = " for the guest-only model, so the report may overstate what the hosts add"
    elif progress.gained <= 0:
        finding = ", and the model fits no better than a constant score"
    else:
        finding = ", so the scores may be well short of what these columns allow"
    cure = _cure(params, progress.epochs, parties=1 + len(site.job.hosts))
    if progress.heavy_rows:
        cure += " A few rows have very heavy weights, and capping those speeds training up."
    site.log.flag(f"{_NOT_CONVERGED}{finding}. {cure}")


def _cure(params: LinearParams, epochs: int, parties: int) -> str:
    settings = {
        "optimizer": params.optimizer != "newton",
        "learning_rate": params.learning_rate is not None,
        "batch_size": params.batch_size is not None,
        "tol": epochs < params.epochs,
    }
    steps = [f"`params.epochs: {max(4 * epochs, params.epochs, 10 * parties, 30)}`"]
    steps += [f"without `params.{key}`" for key, is_set in settings.items() if is_set]
    return f"Train anew with {', '.join(steps)}."


def flag_light_rows(site: Site, loss: Loss) -> None:
    """The rounded loss may converge, and yet not be the loss that the weights describe."""
    if loss.is_coarse:
        site.log.flag(
            "Rows of little weight have targets so far out that rounding blurs those of the "
            "others. Remove those rows, or give them the weight 0."
        )
    weights = loss.given_weights[loss.given_weights > 0]
    light = weights < _LIGHT
    # However little they weigh, they would settle all that a few heavy rows leave open.
    decisive = light.mean() > 0.5 and np.sum(~light) < 100
    if decisive or weights[light].sum() > 0.01 * weights.sum():
        site.log.flag(
            f"{_NOT_CONVERGED} to what the row weights describe: they differ so much that "
            "rounding loses the lighter rows. Cap the weights at 500 times their median."
        )


def flag_heavy_rows(site: Site, progress: Progress, loss: Loss) -> None:
    """The Taylor loss keeps pulling on heavy rows that are already scored right."""
    if isinstance(loss, Taylor) and progress.heavy_rows:
        site.log.flag(
            "A few rows have very heavy weights, so HeteroLR's Taylor loss may rank worse than "
            "logistic regression would. Cap the weights, or use `protocol: vflwc`."
        )
