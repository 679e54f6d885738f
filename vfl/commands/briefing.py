"""What a party's job would send and what its terms allow, on one screen for a privacy officer."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from vfl.exposure.evidence import median_of
from vfl.job.schema import Job
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.protocols import protocol_of, title_of
from vfl.report import wording
from vfl.role.messages import Message
from vfl.run.manifest import own_files
from vfl.run.messages import prediction_messages, training_messages
from vfl.terms.host import ids_of_today, screenings_of
from vfl.terms.limits import LEAST_LOOKUPS, Limits
from vfl.terms.lookups import lookups_of_today
from vfl.terms.told import History


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z])", text)[0]


def _telling(job: Job, name: str, messages: Iterable[Message[Any]]) -> list[Message[Any]]:
    """Those that this party may send, and that show anything."""
    spec, roles = job.parties[name], {party.role for party in job.parties.values()}
    return [
        each
        for each in dict.fromkeys(messages)
        if each.reveals and spec.role in each.route.senders and roles & {*each.route.receivers}
        if len(job.hosts) >= each.least_hosts and (each.only_if is None or each.only_if(job, spec))
    ]


def _sent(title: str, messages: list[Message[Any]]) -> Iterator[str]:
    usual = [each for each in messages if each.only_if or not each.is_optional]
    yield title if messages else f"{title} nothing."
    for text in dict.fromkeys(_first_sentence(each.reveals or "") for each in usual):
        yield f"  - {text}"
    if others := [each.name for each in messages if each not in usual]:
        yield f"  It may also send: {', '.join(dict.fromkeys(others))}."


def _terms(job: Job, name: str, own_rows: int, ledger: Ledger) -> Iterator[str]:
    spec, guest = job.parties[name], job.guest
    limits, history = Limits(spec), History(ledger, guest)
    history.catch_up()
    files = [each.sha256 for each in own_files(job, name, "screen").values()]
    exposure = "no limit" if limits.max_exposure is None else f"an R² of {limits.max_exposure:g}"
    if limits.max_exposure is not None and limits.spared_scores:
        exposure += f", after a customer's first {limits.spared_scores} scores"
    lookups = f"the customers matched in training, at least {LEAST_LOOKUPS:,},"
    if spec.max_lookups is not None:
        lookups = f"{spec.max_lookups:,}"
    total = median_of(history.past.total or {})
    terms = {
        "min_overlap": f"{limits.min_overlap:,} shared customers",
        "max_ids": f"{limits.max_ids(own_rows):,} a day ({ids_of_today(ledger, guest):,} used). "
        "Guessed ids look like real ones",
        "max_exposure": f"{exposure} ({'none' if total is None else f'{total:.2f}'} so far)",
        "max_screenings": f"{limits.max_screenings:,} for a file "
        f"({len(screenings_of(ledger, guest, files)):,} used)",
        "max_lookups": f"{lookups} a day ({lookups_of_today(ledger, guest):,} used)",
    }
    yield f"Its terms for {guest}, over all runs:"
    yield from (f"  {key:<15} {text}." for key, text in terms.items())
    consent = "also takes" if spec.accept_column_leakage else "refuses"
    yield f"  It {consent} the protocols that show much of its columns."


def briefing(job: Job, name: str, own_rows: int) -> Iterator[str]:
    """It raises if the party would refuse to answer, since its ledger is damaged."""
    protocol, ledger = protocol_of(job), Ledger(job.state_of(name))
    entries, fault = audit(ledger)
    if fault is not None:
        raise fault
    ledger.require_writable()
    training = _telling(job, name, training_messages(protocol))
    yield from _sent(f"In training by {title_of(protocol)}, {name} shows its peers:", training)
    if job.parties[name].role != "coordinator":
        scoring = _telling(job, name, prediction_messages(protocol))
        if more := [each for each in scoring if each not in training]:
            yield from _sent("In scoring it also shows:", more)
    if name in job.hosts:
        yield from _terms(job, name, own_rows, ledger)
    yield f"Its ledger in {ledger.folder} has {wording.counted(len(entries), 'run')}."
