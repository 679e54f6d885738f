"""docs/reference/messages.md, from the declarations of the messages."""

import runpy

from tests.references.writing import described, table
from tests.running import ROOT
from vfl.protocols import ALL
from vfl.run.messages import prediction_messages, screening_messages, training_messages
from vfl.serving import messages as serving

INTRODUCTION = """\
# Every message

These are all the messages that cross between parties. [Security](../security.md) says what they
add up to, since a party can combine what it learns from several. The tables and each run's report
come from the same declarations, and a test holds recorded runs against those. A report lists only
the messages that were sent.

A message is *clear* if its receiver can read it, *encrypted* if it holds ciphertexts, and *blinded*
if one-time secrets hide its content. With `tls`, no outsider reads any of them. One that depends on
a key or a flag says so, and the masks between hosts are used only where there are several hosts.

Before any of them, the parties greet each other with their names, the keys that must agree, and the
random ids of the run and of any model that it uses. One that runs alone adds the fingerprint of its
certificate, and the salted hash of its ledger. A guest's command gives that greeting to any of its
hosts that asks."""
GREETING_TO_SERVE = """\
A host first greets each replica of the guest, which tells it twice a second which models it wants,
by the random ids of the runs that trained them. So a host learns when the guest changes its model,
and the guest learns of no model that it does not name. For each of those the host opens a line with
another greeting, which names both parties, the job's `run`, the release and the model. The guest
greets it in turn, with its certificate's fingerprint. Each greeting has a salted hash from its
sender's ledger. A host that refuses says why in its greeting, and names no figure beyond the value
of the term."""


def _table(messages):
    rows = [
        (
            f"`{each.name}`",
            " → ".join(", ".join(roles) for roles in each.route),
            each.content.form,
            described(each.holds, f"The message {each.name!r}"),
            each.reveals or "Nothing.",
        )
        for each in dict.fromkeys(messages)
    ]
    return table(("Message", "From → to", "Form", "It holds", "Its receiver learns"), rows)


def _by_protocol(title, messages_of):
    """Each protocol has all its own messages in one place. Those with the same share a table."""
    uses = {
        f"`{each.name}`" + (f" ({each.variant_name})" if each.variant else ""): messages_of(each)
        for each in ALL
    }
    common = [each for each in messages_of(ALL[0]) if all(each in own for own in uses.values())]
    groups = {}
    for name, messages in uses.items():
        groups.setdefault(_table(each for each in messages if each not in common), []).append(name)
    yield f"## {title}"
    yield "Every protocol has the messages of this first table."
    yield _table(common)
    for own, names in groups.items():
        yield f"### {title} with {', '.join(names)}"
        yield own


def page():
    yield INTRODUCTION
    yield from _by_protocol("Training", training_messages)
    yield from _by_protocol("Prediction", prediction_messages)
    yield from ("## Serving", GREETING_TO_SERVE, _table(serving.MESSAGES))
    yield from ("## Screening", _table(screening_messages()))
    yield "## A remote layer in PyTorch"
    # By its path, since the package around it needs PyTorch.
    yield _table(runpy.run_path(str(ROOT / "vfl" / "nn" / "messages.py"))["MESSAGES"])
