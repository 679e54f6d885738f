"""What a party's job would send and what its terms allow, on one screen for a privacy officer."""

from collections.abc import Iterator

from vfl.exposure.evidence import median_of
from vfl.job.schema import Job, Query
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.protocols import protocol_of, title_of
from vfl.report import wording
from vfl.run.manifest import own_files
from vfl.run.messages import training_messages
from vfl.screening.bins import MIN_BIN_ROWS
from vfl.terms.host import hash_of_query, ids_of_today, screenings_of
from vfl.terms.limits import LEAST_LOOKUPS, Limits
from vfl.terms.lookups import lookups_of_today
from vfl.terms.told import History


def _in_training(job: Job, name: str) -> Iterator[str]:
    protocol, spec = protocol_of(job), job.parties[name]
    if spec.role == "host":
        title = f"{job.guest} learns from {name}"
        facts = [f"which of its customers {name} has too, and how many rows and columns that has"]
        facts += protocol.in_brief.to_the_guest
        if job.params.is_additive:
            facts.append("for a table of points, each column's bands, but not their ranges")
    else:
        title = f"each host learns from {name}"
        loans = ", and how many rows each has there" if spec.join else ""
        facts = [f"how many ids {name} has, and which of its own customers take part{loans}"]
        facts += protocol.in_brief.to_a_host
    yield f"In training by {title_of(protocol)}, {title}:"
    yield from (f"  - {fact}." for fact in facts)


def _in_other_commands(job: Job, name: str) -> Iterator[str]:
    if name == job.guest:
        yield "In scoring a host learns how many ids were asked for, and not which."
        yield "In screening it learns which of its customers take part, and no label."
        return
    prediction = protocol_of(job).prediction
    yield f"In scoring {job.guest} learns, for each id it asks for, whether {name} has it, and:"
    yield f"  - {prediction.answers.reveals}"
    if job.parties[name].disclose:
        yield f"  - {prediction.named_answers.reveals}"
    yield (
        f"In screening it learns sums of its labels in bins of {MIN_BIN_ROWS} customers or more, "
        "and how the columns correlate with its own."
    )
    if not job.names_protocol:
        yield "With vfl host, a guest may choose another protocol. To see one, add --set protocol=…"


def _messages(job: Job, name: str) -> str:
    role = job.parties[name].role
    own = (each for each in training_messages(protocol_of(job)) if role in each.route.senders)
    names = dict.fromkeys(each.name for each in own if not each.is_optional)
    return f"Its usual messages in training, which the manual describes: {', '.join(names)}."


def _terms(job: Job, name: str, own_rows: int, ledger: Ledger) -> Iterator[str]:
    spec, guest = job.parties[name], job.guest
    limits, history = Limits(spec), History(ledger, guest)
    history.catch_up()
    files = [each.sha256 for each in own_files(job, name, "screen").values()]
    if isinstance(spec.data, Query):
        files.append(hash_of_query(spec.data.without_secrets().query))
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
    ledger = Ledger(job.state_of(name))
    entries, fault = audit(ledger)
    if fault is not None:
        raise fault
    ledger.require_writable()
    if job.parties[name].role == "coordinator":
        yield f"{name} holds the key and no data. It opens gradients under masks, and sees none."
    else:
        yield from _in_training(job, name)
        yield from _in_other_commands(job, name)
    yield _messages(job, name)
    if name in job.hosts:
        yield from _terms(job, name, own_rows, ledger)
    yield f"Its ledger in {ledger.folder} has {wording.counted(len(entries), 'run')}."
