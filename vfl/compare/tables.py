"""A comparison as a table, and as files."""

from pathlib import Path

from vfl.compare.cells import Cell
from vfl.compare.extrapolation import RULE
from vfl.report import page, wording
from vfl.storage import write_json, write_text

FORMAT = 1
HEADER = (
    "job",
    "backend",
    "training time",
    "× fastest",
    "bytes per round",
    "× fewest",
    "AUC",
    "accuracy or error",
)


def _quality(metrics: dict[str, float | None]) -> float | None:
    """Accuracy, or for numeric targets the first metric."""
    return metrics.get("accuracy", next(iter(metrics.values())))


def rows(cells: list[Cell]) -> list[list[str]]:
    lines = []
    for cell in cells:
        peers = [other for other in cells if other.job == cell.job]
        fastest = min(other.seconds for other in peers)
        fewest = min(other.bytes_per_round for other in peers)
        lines.append(
            [
                cell.job,
                cell.backend,
                wording.duration(cell.seconds) + " *" * cell.extrapolated,
                wording.number(cell.seconds / fastest) if fastest else "–",
                wording.size(cell.bytes_per_round)
                + f" a {cell.iteration}" * (cell.iteration != "round"),
                wording.number(cell.bytes_per_round / fewest),
                wording.metric(cell.metrics.get("auc")),
                wording.metric(_quality(cell.metrics)),
            ]
        )
    return lines


def footnote(cells: list[Cell]) -> str:
    if not any(cell.extrapolated for cell in cells):
        return ""
    checks = [
        cell.estimated_seconds / cell.seconds
        for cell in cells
        if cell.estimated_seconds is not None and not cell.extrapolated
    ]
    checked = (
        f" For the runs that were also made in full, it gave {min(checks):.2f} to "
        f"{max(checks):.2f} times the true time."
        if checks
        else ""
    )
    return f"* Extrapolated, for one thread a party. {RULE}{checked}"


def write_comparison(folder: Path, cells: list[Cell]) -> None:
    stored = [cell.as_json() for cell in cells]
    write_json(folder / "compare.json", {"format": FORMAT, "extrapolation": RULE, "cells": stored})
    rule = ["---", "---", *["--:"] * (len(HEADER) - 2)]
    lines = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in (HEADER, rule, *rows(cells))
    ]
    note = f"\n\\{footnote(cells)}\n" if footnote(cells) else ""
    write_text(folder / "compare.md", "\n".join(lines) + "\n" + note)
    write_text(
        folder / "report.html",
        page.render(
            "comparison.html",
            header=HEADER,
            rows=rows(cells),
            cells=cells,
            footnote=footnote(cells),
        ),
    )
