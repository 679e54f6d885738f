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


def _merged(parts: list[dict[str, dict[str, Any]]]) -> dict[str, Any]:
    """Each party has its own entries in the same sections."""
    merged: dict[str, dict[str, Any]] = {}
    for part in parts:
        for section, entries in part.items():
            merged[section] = merged.get(section, {}) | entries
    return merged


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
        "exposure": _merged([view.get("exposure", {}) for view in views.values()]),
        "parties": parties,
    }
