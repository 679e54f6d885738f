"""Prediction with a linear model: the guest adds its part of each score to the hosts' sum."""

from vfl.data.rows import Floats, Rows
from vfl.linear import exposure
from vfl.linear.model import GuestWeights, HostWeights
from vfl.role import masked_sum
from vfl.role.context import Party
from vfl.role.protocol import Prediction


def guest(party: Party, model: GuestWeights, rows: Rows) -> Floats:
    return model.margins(
        model.scores(rows) + masked_sum.relay_keys_and_receive_sum(party, len(rows))
    )


def host(party: Party, model: HostWeights, rows: Rows) -> Floats:
    scores = model.scores(rows)
    masked_sum.send_masked_scores(party, scores)
    return exposure.told_by(scores)


PREDICTION = Prediction(
    GuestWeights, HostWeights, guest, host, masked_sum.MESSAGES, exposure.COLUMNS_FROM_FINAL_SCORES
)
