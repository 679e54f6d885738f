"""Writes a run's report."""

from pathlib import Path

from vfl.model.objectives import OBJECTIVES
from vfl.report.views import Report
from vfl.storage import write_json, write_text


def write_report(folder: Path, report: Report) -> None:
    from vfl.report import page

    write_json(folder / "report.json", report)
    pictures = []
    if "history" in report:
        # Only the guest has curves, and matplotlib is slow to load.
        from vfl.report.charts import charts

        pictures = list(charts(report))
    objective = OBJECTIVES[report["label"]["objective"]] if "label" in report else None
    text = page.render("run.html", report=report, charts=pictures, objective=objective)
    write_text(folder / "report.html", text)
