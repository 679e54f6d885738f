"""The protocols that a job can name. To add one, declare a `Protocol` and list it here."""

from vfl.job.schema import Job
from vfl.linear import hetero_lr, hetero_lr_pair, vflwc
from vfl.role.protocol import Protocol
from vfl.stack import declaration as stackboost
from vfl.trees import secureboost, vf2boost

ALL = (
    stackboost.PROTOCOL,
    hetero_lr.PROTOCOL,
    hetero_lr_pair.PROTOCOL,
    vflwc.PROTOCOL,
    secureboost.PROTOCOL,
    secureboost.HIDDEN,
    vf2boost.PROTOCOL,
    vf2boost.HIDDEN,
)
# Without their variants.
PROTOCOLS = {protocol.name: protocol for protocol in ALL if protocol.variant is None}


def protocol_of(job: Job) -> Protocol:
    for protocol in ALL:
        if protocol.name == job.protocol and protocol.variant and protocol.variant.is_chosen(job):
            return protocol
    return PROTOCOLS[job.protocol]


def protocol_named(name: str, variant: str | None) -> Protocol | None:
    return next((each for each in ALL if (each.name, each.variant_name) == (name, variant)), None)


def title_of(protocol: Protocol) -> str:
    """Its name, and if it has several forms, what a job writes to choose this one."""
    for each in ALL:
        if each.name == protocol.name and each.variant is not None:
            key, value = each.variant.setting
            chosen = each.variant.otherwise if protocol.variant is None else value
            return f"{protocol.name} with `{key}: {chosen}`"
    return protocol.name
