"""Checkpoints. An upgraded run goes on under today's rules.

Format 1, of release 0.1.0, has no checksum and no journal. Format 2, of release 0.2.0, has both.
The two have one flat state for all roles, leave out some agreed keys that are at their defaults,
and do not record how the party's file was read.
"""

import math
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets import cells
from vfl_datasets.labels import affirmed
from vfl_datasets.scale import Scale
from vfl_datasets.table import Table

Json = dict[str, Any]
_TREES = ("secureboost", "vf2boost")


class Upgraded(NamedTuple):
    header: Json
    values: Json
    # It stands in for a reading that the header has no record of.
    reading: "ReadingOfFormat1 | ReadingOfFormat2 | None"


def upgrade(header: Json, values: Json, has_checksum: bool) -> Upgraded | None:
    """None if the file is damaged."""
    if header["format"] > 1 and not has_checksum:
        return None
    reading: ReadingOfFormat1 | ReadingOfFormat2 | None = None
    if header["format"] < 3:
        reading = ReadingOfFormat1() if header["format"] == 1 else ReadingOfFormat2()
        header = header | {
            "format": 3,
            "finished": values["finished"],
            "agreed": _with_all_keys(header["agreed"]),
            "may_be_unset": _unset_keys(header["agreed"]),
            "reading": {"kinds": {}, "positive": None},
        }
        values = _by_role(header["agreed"]["protocol"], values)
    return Upgraded(header, values, reading)


def _with_all_keys(agreed: Json) -> Json:
    usual = {"cv": None, "coordinator": True, "monotone": None, "--from": None}
    if agreed["protocol"] in _TREES:
        return usual | {"params.partitions": "shown"} | agreed
    l1 = agreed.get("params.l1") or 0.0
    return usual | {"params.objective": "binary"} | agreed | {"params.l1": l1}


def _unset_keys(agreed: Json) -> list[str]:
    """A linear job that did not name `epochs` had 30 or 60."""
    is_uneven = agreed.get("params.objective") in ("poisson", "multiclass")
    return ["params.epochs"] if agreed.get("params.epochs") == (60 if is_uneven else 30) else []


def _by_role(protocol: str, old: Json) -> Json:
    if protocol in _TREES:
        return _tree_guest(old) if "margins" in old else _tree_host(old)
    if "losses" not in old:
        return _weights(old) | _transcript("sent", old)
    guest = _weights(old) | {
        "monitor.losses": old["losses"],
        "monitor.damping": old["damping"],
        "monitor.floor": old.get("floor", old["damping"]),
        "monitor.best": old["best"],
        "secants.last_step": old.get("last_step"),
        "secants.last_curvature": old.get("curvature", math.inf),
    }
    if protocol == "hetero_lr":
        return guest
    best = old.get("exposure")
    rankings = {"rankings.best": best or {}, "rankings.is_whole": best is not None}
    return {f"learner.{name}": value for name, value in guest.items()} | rankings


def _transcript(name: str, old: Json) -> Json:
    return {f"{name}.entries": old.get("transcript", []), f"{name}.is_whole": "transcript" in old}


def _weights(old: Json) -> Json:
    """The optimiser's revision 1 left out the columns of one number and gaps."""
    names = ("steps", "weights", "point", "moments")
    weights = {f"weights.optimizer.{name}": old[name] for name in names}
    return weights | {"weights.has_gap_features": old.get("revision", 1) > 1, "weights.clip": 8.0}


def _tree_guest(old: Json) -> Json:
    state = {
        "booster.margins.now.margins": old["margins"],
        "booster.margins.now.parts": old.get("parts"),
        "booster.margins.train_losses": old["train"],
        "booster.margins.validation_losses": old["validation"],
        "booster.trees": old["trees"],
    }
    if old.get("best_margins") is not None:
        state["booster.margins.best.margins"] = old["best_margins"]
        state["booster.margins.best.parts"] = old.get("best_parts")
    for name in ("won", "lost", "kept", "rolled_back"):
        state[f"guesses.{name}"] = old.get("counts", {}).get(name, 0)
    return state | _transcript("seen", old)


def _tree_host(old: Json) -> Json:
    fields = ("column", "threshold", "category", "missing_left")
    rules = [dict(zip(fields, rule, strict=True)) for rule in old["rules"]]
    return {"rules": rules, "places": old.get("places", [])} | _transcript("told", old)


def _number_pattern(point: str, group: str) -> str:
    spaced = "[ '’\u00a0\u202f\u2009]"
    grouped = rf"[1-9]\d{{0,2}}(({group}\d{{2,3}})*{group}\d{{3}}|({spaced}\d{{3}})+)"
    return rf"[+−-]?((\d+|{grouped})({point}\d*)?|{point}\d+)(e[+-]?\d+)?"


_NUMBER = "^(true|false|{}|{})$".format(_number_pattern(r"\.", ","), _number_pattern(",", r"\."))
_YES = ("1", "true", "t", "yes", "y", "positive", "pos")


class ReadingOfFormat1:
    """Release 0.1.0 knew no dates, and no unit but a few signs. Such columns were categories."""

    lasting_parts = ()
    counts_customers = False

    def kind_of(self, table: Table, name: str) -> Any:
        stored = table.columns[name].type
        if pa.types.is_decimal(stored):
            return Scale(unit=None)
        typed = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        if any(check(stored) for check in typed):
            return None
        text = cells.text(table, name)
        bare = pc.replace_substring_regex(
            pc.utf8_lower(text), r"\s*[$€£¥%]\s*", "", max_replacements=1
        )
        numbers = pc.sum(pc.match_substring_regex(bare, _NUMBER), min_count=0).as_py()
        return "category" if 2 * numbers < (~cells.is_missing(table, text)).sum() else None

    def positive_among(self, classes: list[str]) -> str | None:
        """Of words, one like yes, or else the one that sorts later. Numbers come before words."""
        words = [name for name in classes if not _is_number(name)]
        if not words:
            return None
        return max(classes, key=lambda name: (name.lower() in _YES, name in words, name))


class ReadingOfFormat2:
    """Release 0.2.0 read every column at face value."""

    lasting_parts = ()
    counts_customers = False

    def kind_of(self, table: Table, name: str) -> None:
        return None

    def positive_among(self, classes: list[str]) -> str | None:
        """Of words, one like yes or one that the other negates, or else the later one."""
        return None if all(map(_is_number, classes)) else affirmed(*classes) or classes[1]


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
