"""Writes a run's report."""

from pathlib import Path

from vfl.objectives import OBJECTIVES, Binary
from vfl.report.views import Report
from vfl.storage import write_json, write_text

# Each with its title.
Pictures = list[tuple[str, str]]
_METRIC_TITLES = {
    name: title for each in OBJECTIVES.values() for name, title in each.metric_titles.items()
}


def write_report(folder: Path, report: Report, pictures: Pictures | None = None) -> Pictures:
    """Returns the page's charts, which another view with the same curves can take."""
    from vfl.report import page

    write_json(folder / "report.json", report)
    if pictures is None:
        pictures = _draw(report)
    objective = OBJECTIVES[report["label"]["objective"]] if "label" in report else None
    # Reports of release 0.1.0 do not name their command.
    command = report.get("command", "predict" if "predict" in report.get("rows", {}) else "train")
    text = page.render(
        f"{command}.html",
        report=report,
        charts=pictures,
        objective=objective,
        margin_name=OBJECTIVES[_objective_name(report)].margin_name,
        metric_titles=_METRIC_TITLES,
    )
    write_text(folder / "report.html", text)
    return pictures


def _objective_name(report: Report) -> str:
    """A host has no label, and a linear model of release 0.1.0 no such key."""
    return str(report.get("settings", {}).get("params", {}).get("objective", Binary.name))


def _draw(report: Report) -> Pictures:
    if "history" not in report:
        return []
    # Only the guest has curves, and matplotlib is slow to load.
    from vfl.report.charts import charts

    return list(charts(report))
