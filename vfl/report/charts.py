"""The report's curves, as SVG. They hold numbers only, never a user's text."""

import io
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vfl.results import Deciles, Report, Roc

_BLUE, _ORANGE, _GREY = "#2563a8", "#d9730d", "#98a2ad"
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.edgecolor": "none",
    "axes.prop_cycle": f"cycler(color={[_BLUE, _ORANGE]})",
}


def _svg(draw: Callable[..., None], *content: Any) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.4, 3.1))
        # On the left is room for seven digits and the label.
        figure.subplots_adjust(0.21, 0.16, 0.97, 0.95)
        draw(figure.add_subplot(), *content)
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _loss(axes: Axes, history: dict[str, list[float]], loss: str) -> None:
    for name, losses in history.items():
        if losses:
            axes.plot(
                range(1, len(losses) + 1),
                losses,
                label=name,
                marker="." if len(losses) < 10 else "",
            )
    axes.set(xlabel="round", ylabel=loss)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend()


def _roc(axes: Axes, roc: Roc, auc: float) -> None:
    axes.plot([0, 1], [0, 1], ":", color=_GREY)
    axes.plot(roc.false, roc.true, label=f"AUC {auc:.3f}")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right")


def _ks(axes: Axes, roc: Roc) -> None:
    axes.plot(roc.threshold, roc.true, label="positives")
    axes.plot(roc.threshold, roc.false, label="negatives")
    at, true, false = max(
        zip(roc.threshold, roc.true, roc.false, strict=True),
        key=lambda point: abs(point[1] - point[2]),
    )
    axes.plot([at, at], [false, true], "--", color=_GREY, label=f"KS {abs(true - false):.3f}")
    axes.set(xlabel="score", ylabel="share at or above the score")
    axes.legend()


def _deciles(axes: Axes, deciles: Deciles, measure: str) -> None:
    for name, means in deciles:
        axes.plot(range(1, len(means) + 1), means, "o-", label=name, markersize=4)
    axes.set(xlabel="decile of the score", ylabel=measure, xticks=range(1, 11))
    axes.legend()


def charts(report: Report) -> Iterator[tuple[str, str]]:
    """Titles and pictures."""
    yield "Loss", _svg(_loss, report.history, report.loss)
    if report.curves is None or report.label is None:
        return
    if roc := report.curves.roc:
        yield "ROC", _svg(_roc, roc, report.metrics["validation"]["auc"])
        yield "Kolmogorov–Smirnov", _svg(_ks, roc)
    measure = "rate" if report.label.classes else "mean"
    if len(report.label.classes) > 2:
        measure = "rate of the top class"
    yield "Predicted against observed", _svg(_deciles, report.curves.deciles, measure)
