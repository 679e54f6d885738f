"""Writes a run's report."""

from pathlib import Path

from vfl.report.views import Report
from vfl.storage import write_json


def write_report(folder: Path, report: Report) -> None:
    write_json(folder / "report.json", report)
