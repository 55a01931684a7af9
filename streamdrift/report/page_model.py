"""The text at the top of a page: the verdict, and what it rests on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

import numpy as np

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.report import wording
from streamdrift.report.axis import WindowAxis
from streamdrift.report.facts import Fact, WindowFacts
from streamdrift.report.incident_views import IncidentList
from streamdrift.report.run_summary import BacktestNotes, Seriousness, moved_features
from streamdrift.report.timeline import Point, Timeline
from streamdrift.wording import listing

Tone = Literal["calm", "alarm", "watch", "unknown", "blind"]

_STRIP_CELLS = 120
# A gap is mentioned if it takes this share of the time. A stream that sleeps has many small ones.
_NOTABLE_GAP = 0.05


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    lede: str = ""
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StripRun:
    kind: Literal["judged", "thin", "gap"]
    drift: float = 0.0
    """The share of the judged windows that drifted."""


class PageModel:
    """What story.html shows. A report covers all windows, and a `live` page the present."""

    def __init__(
        self, timeline: Timeline, notes: BacktestNotes | None = None, *, live: bool
    ) -> None:
        self._timeline, self._summary = timeline, timeline.summary
        self._points = timeline.points
        self._live = live
        self._facts = WindowFacts(timeline)
        self._axis = WindowAxis([point.window for point in self._points])
        self._shown = [self._points[at] for at in self._axis.shown]
        self.notes = notes or BacktestNotes()
        self.faulty = timeline.between(*self.notes.faulty) if self.notes.faulty else range(0)
        """The positions of the windows that an injected fault touched."""
        self.incidents = IncidentList(timeline, self._points, live=live)

    @property
    def scope(self) -> list[str]:
        monitor = self._timeline.monitor
        return [
            wording.windowing(monitor.window),
            wording.count(sum(point.window.rows for point in self._points), "row"),
            wording.count(len(monitor.input.features), "feature"),
            *["times in UTC"] * any(point.window.start for point in self._shown),
        ]

    @property
    def verdict(self) -> Verdict:
        """That of a report. A live page has the worker's."""
        summary = self._summary
        tone: Tone = "alarm" if summary.drifted else "watch" if summary.incidents else "calm"
        if tone == "calm" and summary.judged <= summary.statuses["insufficient_data"]:
            tone = "unknown"
        said = [self._named] if summary.drifted else []
        if tone == "calm" and not summary.statuses["drift"]:
            said.append("The features, and how they relate, stayed within their expected ranges.")
        lede = " ".join([*said, *summary.caveats, self._rows_needed])
        return Verdict(tone, summary.headline, lede.strip(), self._notices)

    @property
    def recent(self) -> str:
        """Sum up the windows of a live page."""
        if not self._summary.judged:
            return ""
        flagged, windows = self._summary.statuses["drift"], self._summary.judged
        told = f"{flagged or 'None'} of the last {wording.count(windows, 'window')} drifted."
        return f"{told} {self._named}".strip()

    @property
    def latest(self) -> Point | None:
        """Windows that lie far from the rest in time do not count."""
        return self._shown[-1] if self._shown else None

    @property
    def focus(self) -> int:
        """The position of the window to show first: an injected fault's, if there is one."""
        return self._worst(self.faulty) if self.faulty else self._featured

    @property
    def fault_address(self) -> str:
        feature = next(iter(self.notes.struck), None)
        return wording.address(self._points[self.focus].window, feature=feature)

    @property
    def facts(self) -> list[Fact]:
        if not self._summary.judged:
            return []
        point = self._points[self._featured]
        which = "Latest" if self._live or point.status != "drift" else "Worst"
        name = wording.name(point.window).removeprefix("window ")
        if not point.judged:
            return [("Latest window", name), ("Rows", f"{point.window.rows:,}")]
        return [(f"{which} window", name), *self._facts.leading(point), *self._late_labels]

    @property
    def strip(self) -> list[tuple[StripRun, int]]:
        """Runs of equal cells, each with its length. Cells are equal stretches of time."""
        slots = int(self._axis.slots.max(initial=-1)) + 1
        count = min(_STRIP_CELLS, slots)
        cells: list[list[Point]] = [[] for _ in range(count)]
        for slot, point in zip(self._axis.slots.tolist(), self._shown, strict=True):
            cells[slot * count // slots].append(point)
        return [(kind, len(list(run))) for kind, run in groupby(map(_strip_cell, cells))]

    @property
    def ends(self) -> list[str]:
        outer = self._shown[:1] + self._shown[-1:]
        return list(dict.fromkeys(wording.dated_name(point.window) for point in outer))

    @property
    def footnote(self) -> str:
        said = [self.notes.accounting]
        if strays := len(self._points) - len(self._shown):
            left = wording.count(strays, "window")
            said.append(f"Left out of the figures, for lying far from the rest in time: {left}.")
        return " ".join(said).strip()

    @property
    def _featured(self) -> int:
        """The position of the latest window if live, and otherwise of the worst."""
        shown = self._axis.shown.tolist()
        judged = [at for at, point in enumerate(self._points) if point.judged]
        if self._live or not judged:
            return int(max(shown, default=0))
        return self._worst(judged) if self._summary.statuses["drift"] else judged[-1]

    @property
    def _named(self) -> str:
        drifting = (point for point in self._points if point.status == "drift")
        times = Counter(name for each in drifting for name in moved_features(each.findings)[:3])
        names = [name for name, _ in times.most_common(3)]
        return f"The findings most often name {listing(names, limit=3)}." if names else ""

    @property
    def _rows_needed(self) -> str:
        thin = [point.window.rows for point in self._points if not point.judged]
        if not thin:
            return ""
        had = f"it had {thin[0]:,}" if len(thin) == 1 else f"they had about {np.median(thin):,.0f}"
        return f"A verdict needs {MIN_ROWS} distinct rows, and {had}."

    @property
    def _notices(self) -> list[str]:
        results = [point.result for point in self._points]
        counts = {
            "too thin to judge alone, and judged with those before": sum(
                bool(each.basis and each.basis.windows > 1) for each in results
            ),
            "judged against an accepted or rolling baseline": sum(
                bool(each.baseline) for each in results
            ),
            "without the model's outputs": sum(bool(each.blind_spots) for each in results),
        }
        said = [f"Windows {what}: {count:,}." for what, count in counts.items() if count]
        steps = np.diff(self._axis.slots)
        if len(steps) and steps.max() - 1 >= max(2, _NOTABLE_GAP * self._axis.slots[-1]):
            before, after = (each.window for each in self._shown[steps.argmax() :][:2])
            if before.end and after.start:
                span = wording.duration(after.start - before.end)
                said.append(f"There is no data for {span}, up to {wording.name(after)}.")
        return said

    @property
    def _late_labels(self) -> list[Fact]:
        """Late labels are for earlier windows than the one at the top."""
        labelled = [point for point in self._points if point.result.labelled]
        if not labelled:
            return []
        point = labelled[-1] if self._live else self._points[self._featured]
        realized = self._facts.realized(point.result)[:1]
        of = f", {wording.name(point.window)}" * self._live
        return [(name + of, value) for name, value in realized]

    def _worst(self, positions: Sequence[int]) -> int:
        """Return the position of the worst window.

        One with under a quarter of the median rows, as at the end of a file, ranks lower, since
        sampling noise inflates its magnitude.
        """
        few_rows = np.median([self._points[at].window.rows for at in positions]) / 4

        def rank(at: int) -> tuple[bool, bool, Seriousness]:
            point = self._points[at]
            return point.seriousness.drifted, point.window.rows > few_rows, point.seriousness

        return max(positions, key=rank)


def _strip_cell(points: Sequence[Point]) -> StripRun:
    drifted = [point.status == "drift" for point in points if point.judged]
    if drifted:
        return StripRun("judged", sum(drifted) / len(drifted))
    return StripRun("thin" if points else "gap")
