"""The counts of bytes in a report, and all parties' views joined."""

from collections import Counter
from pathlib import Path

from vfl.results import Bytes, Constraints, Exposure, Report, Traffic


def wire_bytes() -> int:
    """All that this machine or container has sent, by Linux's counters, apart from loopback."""
    interfaces = (line.split(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(counters.split()[8]) for name, counters in interfaces if name.strip() != "lo")


def count_bytes(links: dict[str, Traffic]) -> Bytes:
    rounds = sum((Counter(link.rounds) for link in links.values()), Counter[str]())
    return Bytes(
        total=sum(link.total for link in links.values()),
        train=sum(link.train for link in links.values()),
        links={name: link.total for name, link in links.items()},
        messages={name: link.messages for name, link in links.items()},
        rounds=[rounds[number] for number in sorted(rounds, key=int)],
    )


def _add_columns(joined: Report, view: Report) -> None:
    """What a party has found about its own columns."""
    if view.exposure:
        joined.exposure = joined.exposure or Exposure()
        joined.exposure.columns |= view.exposure.columns
    if view.monotone:
        joined.monotone = joined.monotone or Constraints(columns={})
        joined.monotone.columns |= view.monotone.columns
    if view.coefficients and joined.coefficients:
        joined.coefficients.columns |= view.coefficients.columns
    if view.drift and joined.drift:
        joined.drift.columns |= view.drift.columns
    if view.changes and joined.changes:
        joined.changes.columns |= view.changes.columns


def _add_rows_of_bands(joined: Report, host: str, view: Report) -> None:
    """In StackBoost only the host can count them."""
    if joined.scorecard and view.scorecard and view.scorecard.ranges:
        rows = {(each.public_name, each.band): each.rows for each in view.scorecard.ranges}
        for band in joined.scorecard.bands or ():
            if band.party == host and band.rows is None:
                band.rows = rows[band.column, int(band.band)]


def join_views(views: dict[str, Report], guest: str, seconds: float) -> Report:
    """For whoever ran all parties: the guest's view, with what the others measured."""
    joined = views[guest].model_copy(deep=True)
    for name, view in views.items():
        _add_columns(joined, view)
        _add_rows_of_bands(joined, name, view)
        if joined.manifest and view.manifest:
            joined.manifest.files |= view.manifest.files
    joined.parties = parties = {name: view.parties[name] for name, view in views.items()}
    joined.learns = {name: party.learns for name, party in parties.items()}
    warnings = (warning for view in views.values() for warning in view.warnings)
    joined.warnings = list(dict.fromkeys(warnings))
    # The guest's own time is the longer one in a resumed run, whose earlier rounds it has too.
    joined.seconds.total = max(seconds, joined.seconds.total)
    joined.bytes = count_bytes(
        {
            link: traffic
            for name, party in parties.items()
            for link, traffic in party.links.items()
            if link.startswith(f"{name}->")
        }
    )
    if wire := [party.wire for party in parties.values() if party.wire is not None]:
        joined.bytes.wire = sum(wire)
    return joined
