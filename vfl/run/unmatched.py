"""`unmatched: guest_only`: the guest's own model scores the rows that a host lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats
from vfl.data.rows import Rows
from vfl.drift.review import Review, refuse
from vfl.drift.verdicts import judge_rows
from vfl.events import Log
from vfl.job.schema import Job
from vfl.model.parts import ModelPart
from vfl.model.reasons import Players
from vfl.role.answers import Prediction, Scored

FEDERATED, GUEST_ONLY = "federated", "guest_only"


def fallback_of(job: Job, part: ModelPart) -> ModelPart | None:
    """The guest's own model as a part, if the job asks for it."""
    return part.alone() if job.unmatched == GUEST_ONLY else None


def review_alone(
    own: ModelPart, file: Rows, others: Rows, of_matched: Review, log: Log, accept_changes: bool
) -> Review:
    """The review to report. A change that the matched rows do not show takes their place.

    The guest's own model learnt from matched rows too, so the whole file is held against it.
    """
    verdict = judge_rows(baseline := own.baseline(), file, file, scored=others)
    if not accept_changes:
        refuse(f"The data of {own.party}", verdict.faults)
    if of_matched.has_changed:
        verdict = verdict._replace(findings={}, faults={})
    review = Review(own.party, log, baseline, verdict)
    return review if review.has_changed else of_matched


def score_alone(
    prediction: Prediction[Any, Any], own: ModelPart, rows: Rows, players: Players | None
) -> Scored:
    scorer = prediction.scorer(own.model, players, {})
    return scorer.score(rows, {}, explain=players is not None).with_offsets(rows.offsets)


def interleave(is_matched: Bits, of_matched: Floats, of_others: Floats) -> Floats:
    merged = np.empty((len(is_matched), *of_matched.shape[1:]))
    merged[is_matched], merged[~is_matched] = of_matched, of_others
    return merged


def merge(is_matched: Bits, joint: Scored, alone: Scored) -> Scored:
    margins = interleave(is_matched, joint.margins, alone.margins)
    if joint.contributions is None or alone.contributions is None:
        return Scored(margins)
    return Scored(margins, interleave(is_matched, joint.contributions, alone.contributions))


def model_names(is_matched: Bits) -> NDArray[Any]:
    return np.array([GUEST_ONLY, FEDERATED], object)[is_matched.astype(np.intp)]
