"""Whether fixed steps can fit a job, and after the last round whether they have done so."""

from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.data.rows import Rows
from vfl.errors import InputError, RunError
from vfl.linear.convergence import fall_to_come
from vfl.linear.features import SCALE, Feature
from vfl.linear.losses import Loss, Taylor
from vfl.linear.params import LinearParams
from vfl.metrics import or_ones
from vfl.role.context import Site

# Of what the model has gained over a constant score. This share is worth about 0.005 of AUC.
_TOLERATED_SHARE = 0.03
# Of a squared error. This share is 5% of the RMSE.
_TOLERATED_ERROR = 0.1
# A log-likelihood that differs by less over all rows is within the noise of the sample.
_NOISE = 10.0
# Rounding the scores moves the mean loss by less.
_ROUNDING = 1e-5
# Rows this far below the weights' root mean square are mostly lost to rounding.
_LIGHT = 1 / 512
# In a column that is narrower against its deviation, most rows round to a few values.
_NARROWEST = 64
# A band of scores is wrong if its rate is off by this share, and by so many standard errors.
_BANDS, _WRONG_SHARE, _WRONG_ERRORS = 20, 0.5, 4
_NOT_CONVERGED = "Training has not converged"


class Progress(NamedTuple):
    """In units of the mean loss."""

    # Over the best constant score.
    gained: float
    # An estimate of what further training would gain.
    left: float
    rows: int
    heavy_rows: bool
    # The mean loss itself, if that is half a squared error.
    error: float | None = None

    @property
    def falls_short(self) -> bool:
        # The optimum is at least as good as a constant.
        left = max(self.left, -self.gained)
        tolerated, noise = _TOLERATED_SHARE * self.gained, _NOISE / self.rows
        if self.error is not None:
            # In a close fit, a small part of the gain is most of the error.
            tolerated = min(tolerated, _TOLERATED_ERROR * self.error)
            noise *= min(2 * self.error, 1)
        return left > max(tolerated, noise, _ROUNDING)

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
    left = max(fall_to_come(course) / ordinary, rise, own_gain)
    error = None if loss.objective.has_log_margins else final
    return Progress(constant - final, left, rows, ordinary < 0.9, error)


def _ordinary_share(weights: Floats) -> float:
    """A few heavy rows are soon fitted, and the progress on all others is this part of the loss."""
    return float(np.minimum(weights, np.quantile(weights[weights > 0], 0.99)).sum() / weights.sum())


def cure_of(params: LinearParams) -> str:
    keys = ["epochs"] * (not params.is_open_ended) + params.keys_of_fixed_steps
    names = [f"`params.{key}`" for key in dict.fromkeys(keys + ["tol"] * (params.tol > 0))]
    # A resumed run keeps its fixed steps, though no key asks for them.
    return f"Train anew without {' and '.join(names)}" if names else "Train anew"


def judge(site: Site, progress: Progress, *, alone: bool) -> None:
    """Fails a run that was to converge, and warns of one that has had its `epochs` or its `tol`.

    `alone` is for the guest-only model, which needs no warning if the joint one has had it.
    """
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
    text = f"{_NOT_CONVERGED}{finding}. {cure_of(params)}."
    if params.is_open_ended and not params.tol:
        raise RunError(text, public=True)
    site.log.flag(text)


def require_even_rows(site: Site, loss: Loss) -> None:
    """The rounded loss could converge, and yet not be the loss that the weights describe."""
    weights = loss.given_weights[loss.given_weights > 0]
    light = weights < _LIGHT
    # However little they weigh, they would settle all that a few heavy rows leave open.
    decisive = light.mean() > 0.5 and np.sum(~light) < 100
    if loss.is_coarse:
        cause = "Rows of little weight have targets so far out that fixed steps would blur"
    elif decisive or weights[light].sum() > 0.01 * weights.sum():
        cause = "Some row weights are so heavy that fixed steps would round away"
    else:
        return
    cure = cure_of(site.params(LinearParams))
    raise InputError(f"{cause} the other rows. {cure}, or remove those rows.")


def require_even_columns(site: Site, features: list[Feature], narrowness: Floats) -> None:
    if len(features) and narrowness.max() > _NARROWEST:
        raise InputError(
            f"A few values of the column {features[int(narrowness.argmax())].column!r} lie so far "
            "out that fixed steps would round away the others. "
            f"{cure_of(site.params(LinearParams))}, or mend those values."
        )


def require_sharp_fit(site: Site, loss: Loss, mean_loss: float) -> None:
    if loss.is_blurred(mean_loss):
        raise InputError(
            "A few targets lie so far out that the rounding of fixed steps is a good part of the "
            f"model's error. {cure_of(site.params(LinearParams))}."
        )


def flag_wrong_rates(site: Site, rows: Rows, scores: Floats) -> None:
    """A slope and an intercept cannot mend all that the Taylor loss does to probabilities."""
    weights = or_ones(rows.weights, len(rows))
    bands = np.searchsorted(np.quantile(scores, np.arange(1, _BANDS) / _BANDS), scores)
    total, found, expected, variance = (
        np.bincount(bands, weights * each)
        for each in (1, rows.labels, scores, weights * scores * (1 - scores))
    )
    # The last term allows for a band in which hardly one row is expected to differ.
    by_chance = _WRONG_ERRORS * (np.sqrt(variance) + weights.max())
    allowed = np.maximum(_WRONG_SHARE * np.minimum(expected, total - expected), by_chance)
    if (excess := np.abs(found - expected) / allowed).max() > 1:
        at = excess.argmax()
        site.log.flag(
            f"A band of rows that is scored at {expected[at] / total[at]:.1%} has "
            f"{found[at] / total[at]:.1%} positives. With fixed steps, HeteroLR only approximates "
            f"logistic regression. {cure_of(site.params(LinearParams))}."
        )


def flag_heavy_rows(site: Site, progress: Progress, loss: Loss) -> None:
    """The Taylor loss keeps pulling on heavy rows that are already scored right."""
    if isinstance(loss, Taylor) and progress.heavy_rows:
        site.log.flag(
            "A few rows have very heavy weights, so HeteroLR's Taylor loss may rank worse than "
            f"logistic regression would. {cure_of(site.params(LinearParams))}."
        )
