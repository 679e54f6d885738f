"""A party's exposure as its report has it, and the warning where it is high."""

from statistics import median
from typing import Any

from vfl.objectives import Objective
from vfl.role.column_attack import KNOWN_ROWS
from vfl.role.context import Site
from vfl.role.exposure import LEAST_ROWS, Figures, Risk

_HIGH_AUC = 0.7
# The same distance from chance as that AUC.
_HIGH_CORRELATION = 0.4
_HIGH_R2 = 0.5


def _entry(site: Site, risk: Risk, finding: str, is_high: bool) -> dict[str, str]:
    if is_high and risk.warns:
        site.log.flag(f"{finding} {risk.cure}")
    return {"finding": finding, "attack": risk.attack, "cure": risk.cure, "limits": risk.limits}


def of_labels(site: Site, risk: Risk, objective: Objective, figures: Figures) -> dict[str, Any]:
    if objective.classes:
        key, words, chance, high = "auc", "an AUC", 0.5, _HIGH_AUC
    else:
        key, words, chance, high = "rank_correlation", "a rank correlation", 0, _HIGH_CORRELATION
    entries = {}
    for host, figure in figures.items():
        if figure is None:
            finding = (
                f"What {host} could infer about the labels was not measured. That takes "
                f"{LEAST_ROWS} training rows, enough of them of each label, and a record of all "
                "rounds, which a checkpoint of the first release lacks."
            )
        else:
            finding = (
                f"Without any label, {host} could rank the training rows of {site.name} by their "
                f"labels with {words} of {figure:.2f}, where {chance} is chance and 1 is perfect."
            )
        is_high = figure is not None and figure >= high
        entries[host] = {key: figure, **_entry(site, risk, finding, is_high)}
    return {"labels": entries}


def of_columns(site: Site, risk: Risk, figures: Figures) -> dict[str, Any]:
    guest, known = site.job.guest, [each for each in figures.values() if each is not None]
    if known:
        finding = (
            f"If {guest} knew {KNOWN_ROWS} rows of {site.name}, it could estimate the columns of "
            f"the other rows with an R² of {median(known):.2f} for the median column and "
            f"{max(known):.2f} for the most exposed, where 0 is nothing and 1 is exact."
        )
    else:
        finding = (
            f"What {guest} could infer about the columns of {site.name} was not measured. That "
            f"takes {LEAST_ROWS} rows that differ, and a record of all rounds, which a checkpoint "
            "of the first release lacks."
        )
    is_high = max(known, default=0) >= _HIGH_R2
    return {"columns": {site.name: {"r2": figures, **_entry(site, risk, finding, is_high)}}}
