"""A party's exposure as its report has it, and the warning where it is high."""

from collections.abc import Collection
from dataclasses import dataclass

from vfl.events import Log
from vfl.exposure.columns import KNOWN_ROWS
from vfl.exposure.evidence import MIN_ROWS_TO_ATTACK, Figures, median_of
from vfl.objectives import Objective
from vfl.results import ExposedClasses, ExposedColumns, ExposedNumbers, Exposure, TotalExposure

_HIGH_AUC = 0.7
# The same distance from chance as that AUC.
_HIGH_CORRELATION = 0.4
_HIGH_R2 = 0.5


@dataclass(frozen=True)
class Risk:
    """What a protocol's figure means, in sentences for a privacy officer."""

    attack: str
    # Which key lowers it, or why none does.
    cure: str
    # What the figure leaves out, or counts too high.
    limits: str = ""
    # Whether a high figure is a warning, as it is where a safer choice exists.
    warns: bool = False


def attack_on_columns(told: str) -> str:
    """The `attack` of a host's risk, where the guest is `told` this about each row."""
    return (
        "The guest estimates each column by a ridge regression or by nearest neighbours, "
        f"whichever does better, from {told}."
    )


def _words(log: Log, risk: Risk, finding: str, is_high: bool) -> dict[str, str]:
    if is_high and risk.warns:
        log.flag(f"{finding} {risk.cure}")
    return {"finding": finding, "attack": risk.attack, "cure": risk.cure, "limits": risk.limits}


def _words_for_silence(host: str, attack: str) -> dict[str, str]:
    finding = f"{host} told no score, so there is none from which {attack}."
    return {"finding": finding, "attack": "", "cure": "", "limits": ""}


def of_labels(
    guest: str,
    log: Log,
    risk: Risk,
    objective: Objective,
    figures: Figures,
    silent: Collection[str] = (),
) -> Exposure:
    """The `silent` hosts have told no score."""
    if objective.classes:
        measure, chance, high = "an AUC", 0.5, _HIGH_AUC
    else:
        measure, chance, high = "a rank correlation", 0, _HIGH_CORRELATION
    exposure = Exposure()
    for host, figure in figures.items():
        if figure is None:
            finding = (
                f"What {host} could infer about the labels was not measured. That takes "
                f"{MIN_ROWS_TO_ATTACK} training customers, enough of them of each label, and in a "
                "resumed run a record of all rounds."
            )
        else:
            finding = (
                f"Without any label, {host} could rank the training rows of {guest} by their "
                f"labels with {measure} of {figure:.2f}, where {chance} is chance and 1 is perfect."
            )
        if host in silent:
            words = _words_for_silence(host, "it could infer the labels")
        else:
            words = _words(log, risk, finding, is_high=figure is not None and figure >= high)
        exposure.labels[host] = (
            ExposedClasses(auc=figure, **words)
            if objective.classes
            else ExposedNumbers(rank_correlation=figure, **words)
        )
    return exposure


def _known(figures: Figures) -> list[float]:
    return [each for each in figures.values() if each is not None]


def exposes_most_columns(exposed: ExposedColumns) -> bool:
    return (median_of(exposed.r2) or 0) >= _HIGH_R2


def of_columns(
    host: str, guest: str, log: Log, risk: Risk, figures: Figures, is_silent: bool = False
) -> Exposure:
    """A silent host has told no score."""
    if is_silent:
        words = _words_for_silence(host, f"{guest} could estimate its columns")
        return Exposure(columns={host: ExposedColumns(r2=figures, total=None, **words)})
    if known := _known(figures):
        finding = (
            f"If {guest} knew {KNOWN_ROWS} customers of {host}, it could estimate the columns of "
            f"the others with an R² of {median_of(figures):.2f} for the median column and "
            f"{max(known):.2f} for the most exposed, where 0 is nothing and 1 is exact."
        )
    else:
        finding = (
            f"What {guest} could infer about the columns of {host} was not measured. That takes "
            f"{MIN_ROWS_TO_ATTACK} customers who differ, and in a resumed run a record of all "
            "rounds."
        )
    words = _words(log, risk, finding, is_high=max(known, default=0) >= _HIGH_R2)
    return Exposure(columns={host: ExposedColumns(r2=figures, total=None, **words)})


def in_total(guest: str, figures: Figures, limit: float | None) -> TotalExposure:
    """`figures` are from all runs with that guest, and `limit` is the host's `max_exposure`."""
    figure = median_of(figures)
    allowed = (
        "The host sets no limit" if limit is None else f"The host's `max_exposure` is {limit:g}"
    )
    if limit is not None and (figure or 0) > limit:
        allowed += (
            ". More comes from first scores that it spared, from before that limit, or from "
            "measuring the training customers alone"
        )
    finding = (
        f"With all that {guest} was told in every run so far, that R² is {figure:.2f} for the "
        f"median column, among the customers that it knows best. {allowed}."
    )
    return TotalExposure(r2=figures, median=figure, limit=limit, finding=finding)
