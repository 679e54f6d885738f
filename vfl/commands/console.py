"""The terminal. Progress and errors go to standard error, and results to standard output."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from rich import box, progress
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from vfl.commands.log import Format, Level, as_json, timed
from vfl.errors import Error, InputError, listing
from vfl.events import Event, Show, escaped
from vfl.report import wording

if TYPE_CHECKING:
    from vfl.results import Changes, Drift, Exposure, Rating, Report, RowCounts

_MOST_COLUMNS = 25


class _Console(Console):
    """Shows control characters in names and cells as escapes, so that no terminal obeys them."""

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        for text, style, control in super().render(renderable, options):
            yield Segment(text if control else escaped(text), style, control)


class _Stream:
    """Standard output or standard error."""

    def __init__(self, stderr: bool) -> None:
        self.rich = _Console(
            stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        # None unless it is a log.
        self.format: Format | None = None
        # The one that the command runs as.
        self.party: str | None = None
        self.has_begun = False

    def print(
        self, message: str, level: Level = "info", party: str | None = None, **fields: Any
    ) -> None:
        """Only JSON shows the `fields`."""
        self.has_begun = True
        if self.format is Format.json:
            self.rich.out(as_json(level, message, {"party": party or self.party} | fields))
            return
        label = "" if level == "info" else f"{level}: "
        line = escaped(label + (message if party is None else f"{party}: {message}"))
        is_note = level == "info" and party is not None
        text = Text(timed(line) if self.format else line, style="dim" if is_note else "")
        if label:
            start = text.plain.index(label)
            text.stylize("yellow" if level == "warning" else "bold red", start, start + len(label))
        self.rich.print(text)

    def pass_on(self, line: str) -> None:
        """What another has written, who has not said how grave it is."""
        self.print(line, "warning" if self.format is Format.json else "info")


errors, results = _Stream(stderr=True), _Stream(stderr=False)


def print_error(error: Error) -> int:
    if errors.format is Format.text and not errors.has_begun and isinstance(error, InputError):
        # A refusal at the start answers whoever gave the command, and there is no log yet.
        errors.format = None
    errors.print(str(error), "error", status=error.exit_status)
    return error.exit_status


def print_event(name: str, event: Event) -> None:
    errors.has_begun = True
    if "warning" in event:
        errors.print(event["warning"], "warning", name)
    elif "note" in event:
        errors.print(event["note"], "info", name)
    elif "phase" in event and errors.format is Format.json:
        errors.print(f"phase {event['phase']}", "info", name, phase=event["phase"])


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
    """The first `labels` columns are text, and the rest figures."""
    if results.format is Format.json:
        for row in rows:
            cells = {
                title or "name": cell for title, cell in zip(header, row, strict=False) if cell
            }
            results.print(", ".join(map(": ".join, cells.items())), row=cells)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(map(escaped, header)):
        table.add_column(title, justify="left" if position < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(escaped, row))
    Console(markup=False, emoji=False, width=None if results.rich.is_terminal else 200).print(table)


@contextmanager
def live_progress(quiet: bool = False, has_own_files: bool = True) -> Iterator[Show]:
    """A bar for each party on a terminal, and elsewhere a line for every tenth of the rounds."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    has_bars = errors.rich.is_terminal and errors.format is not Format.json
    display = progress.Progress(
        *columns, console=errors.rich, transient=True, redirect_stderr=errors.format is None
    )
    bars: dict[str, progress.TaskID] = {}
    logged = 0

    def show(name: str, event: Event) -> None:
        nonlocal logged
        if "of_reading" in event and not has_own_files:
            return
        if not quiet or name == "docker":
            print_event(name, event)
        if "phase" in event:
            if name not in bars:
                bars[name] = display.add_task(name, total=None)
            display.update(bars[name], description=f"{name}: {event['phase']}")
        elif "round" in event:
            done, total = event["round"], event["rounds"]
            display.update(bars[name], completed=done, total=total)
            # A run that goes on until it has converged has no total.
            reached = 10 * done // total if total else done // 5
            if not (quiet or has_bars) and reached > logged:
                logged = reached
                line = f"{event['unit']} {done}" + (f"/{total}" if total else "")
                errors.print(line, party=name if errors.format is Format.json else None, **event)

    with display if has_bars else nullcontext():
        yield show


def _print_prediction(rows: RowCounts, changes: Changes, drift: Drift) -> None:
    if rows.asked is None:
        results.print(f"Scored {rows.predict:,} of {rows.own:,} rows.")
    else:
        results.print(f"Sealed answers for {rows.own:,} rows. Only the guest knows which match.")
    if rows.unmatched:
        results.print(f"The guest's own model scored the other {rows.unmatched:,}.")
    for party in changes.parties:
        verdicts = changes.columns.get(party, {})
        names = [repr(name) for name, each in verdicts.items() if each.used and each.change]
        columns = f": {listing(names, 10)}" if names else ""
        results.print(f"The data of {party} has changed since training{columns}.")
    if changes.scores:
        results.print(f"The scores have {changes.scores}.")
    elif drift.scores and (psi := drift.scores.psi) is not None:
        results.print(f"The scores have a PSI of {psi:.2f}, and no shift could be shown.")


def _print_screening(rows: RowCounts, columns: list[Rating]) -> None:
    percent = wording.percent(rows.matched / rows.own)
    results.print(f"{rows.matched:,} of {rows.own:,} rows ({percent}) are at all parties.")
    best = sorted(columns, key=lambda each: (-(each.gain or 0), -(each.iv or 0)))[:_MOST_COLUMNS]
    lines = (
        [
            each.party,
            each.column,
            wording.percent(each.missing),
            wording.fixed(each.iv, 4),
            "too rare to rate" if each.gain is None else wording.fixed(each.gain, 4),
            wording.fixed(each.correlation, 2),
        ]
        for each in best
    )
    if best:
        print_table(["party", "column", "missing", "iv", "gain", "correlation"], lines, labels=2)
    if len(columns) > len(best):
        results.print(f"screen.csv has the other {len(columns) - len(best):,} columns.")


def _print_training(report: Report) -> None:
    seconds, sizes = report.seconds, report.bytes
    trained = f" on {report.rows.train:,} rows" if report.rows else ""
    rounds = wording.counted(report.iterations, report.iteration)
    results.print(
        f"{report.protocol} on {report.backend}: {rounds}{trained} took "
        f"{wording.duration(seconds.train)} and {wording.size(sizes.train)} "
        f"({wording.duration(seconds.total)} and {wording.size(sizes.total)} in all)."
    )
    for sentence in wording.idle_hosts(report.host_trees, report.earlier):
        results.print(sentence)


def print_summary(report: Report) -> None:
    from vfl.results import Ratings

    if report.rows and report.changes and report.drift:
        _print_prediction(report.rows, report.changes, report.drift)
    elif report.rows and (found := report.screen):
        _print_screening(report.rows, found.columns if isinstance(found, Ratings) else [])
    else:
        _print_training(report)
    if metrics := report.metrics:
        lines = (
            [name.replace("_", " "), *map(wording.metric, each.values())]
            for name, each in metrics.items()
        )
        print_table(["", *next(iter(metrics.values()))], lines)
    if gain := report.partners_gain:
        figure, low, high = map(wording.signed, (gain.gain, gain.low, gain.high))
        results.print(f"The partners' gain in {gain.metric} is {figure} ({low} to {high}).")
    if cv := report.cv:
        figures = [*enumerate(cv.folds, 1), ("mean", cv.mean), ("std", cv.std)]
        lines = ([str(title), *map(wording.metric, each.values())] for title, each in figures)
        print_table(["fold", *(name.replace("_", " ") for name in cv.mean)], lines)
    if exposure := report.exposure:
        _print_exposure(exposure)
    if report.bytes.wire is not None:
        results.print(f"The containers' interfaces sent {wording.size(report.bytes.wire)}.")
    results.print(f"Results are in {report.out}", out=str(report.out))


def _print_exposure(exposure: Exposure) -> None:
    """The page has the attacks and all cures. The labels' figure misleads without its cause."""
    from vfl.exposure.findings import exposes_most_columns

    for of_labels in exposure.labels.values():
        results.print(f"Exposure: {of_labels.finding}")
    for cure in {each.cure for each in exposure.labels.values() if each.cure}:
        results.print(f"  {cure}")
    for of_columns in exposure.columns.values():
        results.print(f"Exposure: {of_columns.finding}")
        if of_columns.total is not None:
            results.print(f"  {of_columns.total.finding}")
    for cure in {each.cure for each in exposure.columns.values() if exposes_most_columns(each)}:
        results.print(f"  {cure}")
