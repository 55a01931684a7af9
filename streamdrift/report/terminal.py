"""A backtest as lines of text: a table of its windows, then its incidents."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from click import style

from streamdrift.records.events import Result
from streamdrift.records.measures import ReconstructionError, Shift, Status
from streamdrift.records.text import printable
from streamdrift.report import wording
from streamdrift.report.run_summary import RunSummary, Seriousness, moved_features, seriousness
from streamdrift.tasks import Task

# A table of over _MAX_LINES windows is grouped into _GROUPED_LINES, which is about one screen.
_MAX_LINES = 100
_GROUPED_LINES = 40
_MAX_INCIDENTS = 10

_HEADINGS = ("Window", "Rows", "Verdict", "Error", "Shift", "Usual", "Effect", "Moved")
_RIGHT_ALIGNED = {"Rows", "Error", "Shift", "Usual", "Effect"}
_VERDICTS: dict[Status, str] = {"ok": "ok", "drift": "drift", "insufficient_data": "too few"}


@dataclass(frozen=True, slots=True)
class _Row:
    name: str
    rows: int
    status: Status
    seriousness: Seriousness
    measures: tuple[str, ...]


class TerminalReport:
    """`width` is the terminal's, or None for a pipe, where no line is cut."""

    def __init__(self, width: int | None, whole: bool, task: Task) -> None:
        self._task = task
        self._width = width
        self._whole = whole
        self._rows: list[_Row] = []
        self._stretches = self._parts = 0

    def add(self, result: Result) -> None:
        error, shift = result.reconstruction_error, result.shift
        if result.status == "insufficient_data":
            error, shift = ReconstructionError(), Shift()
        if result.basis is not None:
            self._stretches += result.basis.windows > 1
            self._parts += result.coverage < 1
        names, effect = moved_features(result.findings), shift.directional_effect
        measures = (
            "" if error.value is None else f"{error.value:.3f}{'*' if error.alert else ' '}",
            "" if shift.magnitude is None else f"{shift.magnitude:.1%}",
            f"{shift.usual_magnitude:.1%}" if shift.usual_magnitude else "",
            "" if effect is None else "?" * shift.extrapolated + self._effect(effect),
            printable(", ".join(names[:3]) + f" +{len(names) - 3}" * (len(names) > 3)),
        )
        name = wording.name(result.window).removeprefix("window ")
        self._rows.append(
            _Row(name, result.window.rows, result.status, seriousness(result), measures)
        )

    def _effect(self, effect: float) -> str:
        is_share = self._task.target.is_share
        return f"{effect:+z.1%}" if is_share else printable(self._task.format_effect(effect))

    def table(self) -> Iterator[str]:
        rows = self._rows
        size = 1 if self._whole or len(rows) <= _MAX_LINES else -(-len(rows) // _GROUPED_LINES)
        groups = [rows[at : at + size] for at in range(0, len(rows), size)]
        body = [_cells(group, size > 1) for group in groups]
        columns = [each for each in zip(_HEADINGS, *body, strict=True) if any(each[1:])]
        head, *lines = zip(*map(_align, columns), strict=True)
        yield style(self._cut("  ".join(head)), bold=True)
        for cells, group in zip(lines, groups, strict=True):
            drifted = any(row.status == "drift" for row in group)
            yield style(self._cut("  ".join(cells)), fg="red" if drifted else None)
        notes = ["* Reconstruction error outside its band."] * any("*" in each[3] for each in body)
        if any(each[6].startswith("?") for each in body):
            notes.append("? Too many rows lie outside the reference to trust the effect.")
        if self._stretches:
            notes.append(f"Thin windows that were judged with those before: {self._stretches:,}.")
        if self._parts:
            notes.append(f"Windows covered only in part, and judged as shorter: {self._parts:,}.")
        if size > 1:
            notes.append(f"A line covers {size:,} windows and shows the worst. --all lists each.")
        yield from (style(note, dim=True) for note in notes)

    def incidents(self, summary: RunSummary) -> Iterator[str]:
        incidents = list(summary.incidents.values())
        shown = incidents if self._whole else incidents[:_MAX_INCIDENTS]
        for incident in shown:
            fired = incident.fired
            title = f"{wording.KINDS[fired.kind]} ({incident.severity}) {incident.period}"
            yield from (style(line, bold=True) for line in self.wrap(title))
            for message in [each.message for each in fired.findings] or [fired.summary]:
                yield from self.wrap(message, "  - ")
            if fired.shift.message:
                yield from self.wrap(fired.shift.message, "  ")
            if later := incident.escalated:
                what = later.findings[0].message if later.findings else later.summary
                yield from self.wrap(f"critical from {wording.name(later.window)}: {what}", "  - ")
        if len(shown) < len(incidents):
            yield f"And {len(incidents) - len(shown):,} more incidents. --all lists each."

    def wrap(self, text: str, bullet: str = "") -> list[str]:
        if self._width is None:
            return [bullet + printable(text)]
        hanging = " " * (len(bullet) or 2)
        line = bullet + printable(text)
        return textwrap.wrap(line, self._width, subsequent_indent=hanging, break_on_hyphens=False)

    def _cut(self, line: str) -> str:
        line = line.rstrip()
        fits = self._width is None or len(line) <= self._width
        return line if fits else f"{line[: (self._width or 0) - 1]}…"


def _cells(group: Sequence[_Row], counted: bool) -> tuple[str, ...]:
    worst = max(group, key=lambda row: row.seriousness)
    verdict = _VERDICTS[worst.status]
    if counted and worst.status == "drift":
        verdict = f"{sum(row.status == 'drift' for row in group):,} drift"
    return group[0].name, f"{sum(row.rows for row in group):,}", verdict, *worst.measures


def _align(column: Sequence[str]) -> list[str]:
    width = max(map(len, column))
    pad = str.rjust if column[0] in _RIGHT_ALIGNED else str.ljust
    return [pad(cell, width) for cell in column]
