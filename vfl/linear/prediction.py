"""Prediction with a linear model: the guest adds its part of each score to the hosts' sum."""

from vfl.data.rows import Floats, Rows
from vfl.linear.model import GuestWeights, HostWeights
from vfl.role import masked_sum
from vfl.role.context import Party
from vfl.role.protocol import Prediction


def guest(party: Party, model: GuestWeights, rows: Rows) -> Floats:
    return model.margins(model.scores(rows) + masked_sum.receive_summed_scores(party, len(rows)))


def host(party: Party, model: HostWeights, rows: Rows) -> None:
    masked_sum.send_masked_scores(party, model.scores(rows))


PREDICTION = Prediction(GuestWeights, HostWeights, guest, host, masked_sum.MESSAGES)
