"""model.json."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from vfl.storage import checksum


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """What format 1 lacks, such as covers and the profile, is optional in format 2."""
    if content["format"] == 1:
        # Its checksum leaves the format out. A wrong one stays wrong.
        fields = {key: value for key, value in content.items() if key not in ("format", "sha256")}
        if content.get("sha256") == checksum(fields):
            unknown_unit = {"kind": "number", "unit": None, "date_format": None, "float32": False}
            fields["columns"] = {
                name: unknown_unit if kind == "number" else kind
                for name, kind in fields["columns"].items()
            }
            content = fields | {"format": 2}
            content["sha256"] = checksum(content)
    if content["format"] == 2:
        fields = {key: value for key, value in content.items() if key != "sha256"}
        if content.get("sha256") == checksum(fields):
            fields["customers"] = _customers(fields)
            if fields["protocol"] in ("hetero_lr", "vflwc"):
                content = _linear(fields, is_guest=fields["target"] is not None) | {"format": 3}
            else:
                content = _with_neutral_gaps(fields) | {"format": 3}
            content["sha256"] = checksum(content)
    return content


def _customers(fields: dict[str, Any]) -> int | None:
    """A host's profile has counted the rows that trained, and not those that validated."""
    columns = (fields.get("profile") or {}).get("columns", {}) if fields["target"] is None else {}
    return next((sum(profile["counts"]) for profile in columns.values()), None)


def _rules(node: Any) -> Iterator[dict[str, Any]]:
    """Those of trees, wherever they lie in a model."""
    if isinstance(node, dict) and "missing_left" in node:
        yield node
    elif isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _rules(each)


def _with_neutral_gaps(fields: dict[str, Any]) -> dict[str, Any]:
    """Trees sent a gap that training never saw to the right. A profile's last count is the gaps'.

    After `--from` it has only the last run's rows, but older rules may show that they met gaps.
    """
    fields = deepcopy(fields)
    for part in filter(None, (fields, fields.get("guest_only"))):
        rules, columns = list(_rules(part["model"])), (part.get("profile") or {}).get("columns", {})
        whole = {name for name, profile in columns.items() if not profile["counts"][-1]}
        for rule in rules:
            if rule["missing_left"] or (rule["threshold"] is None and rule["category"] is None):
                whole.discard(rule["column"])
        for rule in rules:
            if rule["column"] in whole:
                rule["is_gap_neutral"] = True
    return fields


def _linear(part: dict[str, Any], is_guest: bool) -> dict[str, Any]:
    """Such models were fitted to features that were rounded, and cut off at 8 deviations."""
    profile = part.get("profile") or {"columns": {}}
    features, knows_gaps = part["model"]["features"], {}
    for name in {each["column"] for each in features if each["category"] is not None}:
        shares = {each["category"]: each["mean"] for each in features if each["column"] == name}
        if name in profile["columns"]:
            knows_gaps[name] = profile["columns"][name]["counts"][-1] > 0
        else:
            # A host may have dropped the feature of a few gaps, and then the others lack some rows.
            knows_gaps[name] = "" in shares or (not is_guest and sum(shares.values()) < 1 - 1e-9)
    model = part["model"] | {
        "features": [f | {"knows_gaps": knows_gaps.get(f["column"], True)} for f in features],
        "precision": {"score_bits": 8, "rounds_features": True, "clip": 8.0},
    }
    alone = part.get("guest_only")
    return part | {"model": model} | ({"guest_only": _linear(alone, True)} if alone else {})
