"""The report's curves, as SVG. They hold numbers only, never a user's text."""

import io
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vfl.report.views import Report

_BLUE, _ORANGE, _GREY = "#2563a8", "#d9730d", "#98a2ad"
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.frameon": False,
    "axes.prop_cycle": f"cycler(color={[_BLUE, _ORANGE]})",
}


def _svg(draw: Callable[[Axes, Report], None], report: Report) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.4, 3.1))
        figure.subplots_adjust(0.16, 0.16, 0.97, 0.95)
        draw(figure.add_subplot(), report)
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _loss(axes: Axes, report: Report) -> None:
    for name, losses in report["history"].items():
        if losses:
            axes.plot(
                range(1, len(losses) + 1),
                losses,
                label=name,
                marker="." if len(losses) < 10 else "",
            )
    axes.set(xlabel="round", ylabel=report.get("loss", "loss"))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend()


def _roc(axes: Axes, report: Report) -> None:
    roc = report["curves"]["roc"]
    axes.plot([0, 1], [0, 1], ":", color=_GREY)
    axes.plot(roc["false"], roc["true"], label=f"AUC {report['metrics']['validation']['auc']:.3f}")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right")


def _ks(axes: Axes, report: Report) -> None:
    roc = report["curves"]["roc"]
    axes.plot(roc["threshold"], roc["true"], label="positives")
    axes.plot(roc["threshold"], roc["false"], label="negatives")
    at, true, false = max(
        zip(roc["threshold"], roc["true"], roc["false"], strict=True),
        key=lambda point: abs(point[1] - point[2]),
    )
    axes.plot([at, at], [false, true], "--", color=_GREY, label=f"KS {abs(true - false):.3f}")
    axes.set(xlabel="score", ylabel="share at or above the score")
    axes.legend()


def _deciles(axes: Axes, report: Report) -> None:
    for name, means in report["curves"]["deciles"].items():
        axes.plot(range(1, len(means) + 1), means, "o-", label=name, markersize=4)
    measure = "rate" if report["label"]["classes"] else "mean"
    axes.set(xlabel="decile of the score", ylabel=measure, xticks=range(1, 11))
    axes.legend()


def charts(report: Report) -> Iterator[tuple[str, str]]:
    """Titles and pictures."""
    curves = report.get("curves", {})
    for title, draw, possible in (
        ("Loss", _loss, "history" in report),
        ("ROC", _roc, "roc" in curves),
        ("Kolmogorov–Smirnov", _ks, "roc" in curves),
        ("Predicted against observed", _deciles, "deciles" in curves),
    ):
        if possible:
            yield title, _svg(draw, report)
