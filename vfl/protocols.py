"""The protocols that a job can name. To add one, declare a `Protocol` and list it here."""

from vfl.linear import hetero_lr, vflwc
from vfl.trees import secureboost, vf2boost

_ALL = (
    hetero_lr.PROTOCOL,
    vflwc.PROTOCOL,
    secureboost.PROTOCOL,
    vf2boost.PROTOCOL,
)
PROTOCOLS = {protocol.name: protocol for protocol in _ALL}
