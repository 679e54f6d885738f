"""report.json: its format, its counts of bytes, and all parties' views joined."""

from collections import Counter
from pathlib import Path
from typing import Any, TypeAlias

FORMAT = 1
Report: TypeAlias = dict[str, Any]


def wire_bytes() -> int:
    """All that this machine or container has sent, by Linux's counters, apart from loopback."""
    interfaces = (line.split(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(counters.split()[8]) for name, counters in interfaces if name.strip() != "lo")


def count_bytes(links: dict[str, dict[str, Any]]) -> dict[str, Any]:
    rounds = sum((Counter(link["rounds"]) for link in links.values()), Counter[str]())
    return {
        "total": sum(link["total"] for link in links.values()),
        "train": sum(link["train"] for link in links.values()),
        "links": {name: link["total"] for name, link in links.items()},
        "messages": {name: dict(link["messages"]) for name, link in links.items()},
        "rounds": [rounds[number] for number in sorted(rounds, key=int)],
    }


def _with_all_columns(section: str, views: dict[str, Report], guest: str) -> dict[str, Any]:
    """The guest's section, with what each host has found about its own columns."""
    columns = {
        party: entry
        for view in views.values()
        for party, entry in view.get(section, {}).get("columns", {}).items()
    }
    return {section: views[guest].get(section, {}) | {"columns": columns}} if columns else {}


def join_views(views: dict[str, Report], guest: str, seconds: float) -> Report:
    """For whoever ran all parties: the guest's view, with what the others measured."""
    parties = {name: view["parties"][name] for name, view in views.items()}
    sent = {
        link: counts
        for name, party in parties.items()
        for link, counts in party["links"].items()
        if link.startswith(f"{name}->")
    }
    wire = [party["wire"] for party in parties.values() if "wire" in party]
    warnings = (warning for view in views.values() for warning in view["warnings"])
    return views[guest] | {
        "seconds": views[guest]["seconds"] | {"total": seconds},
        "bytes": count_bytes(sent) | ({"wire": sum(wire)} if wire else {}),
        "warnings": list(dict.fromkeys(warnings)),
        **_with_all_columns("exposure", views, guest),
        **_with_all_columns("coefficients", views, guest),
        **_with_all_columns("monotone", views, guest),
        **_with_all_columns("drift", views, guest),
        **_with_all_columns("changes", views, guest),
        "learns": {name: party["learns"] for name, party in parties.items()},
        "parties": parties,
    }
