"""What a page says before any figure: the verdict, and the incidents with their findings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np

from streamdrift.detectors.wording import listing
from streamdrift.records.events import Alert
from streamdrift.records.measures import SEVERITIES, Finding, Severity
from streamdrift.records.profile import Portrait
from streamdrift.report import wording
from streamdrift.report.recap import Gravity, Incident, moved
from streamdrift.report.timeline import Point, Timeline

Tone = Literal["calm", "alarm", "watch", "unknown"]

_LEADING_INCIDENTS = 5
_MOST_INCIDENTS = 300
_STRIP_CELLS = 120
# A later window is worth a mention at this multiple of the first one's magnitude.
_WORSE = 1.25


@dataclass(frozen=True)
class Lead:
    """A finding, and what a click on it shows: a window, and a feature or a pair in it."""

    text: str
    window: int | None
    feature: int | None
    finding: int | None = None


@dataclass(frozen=True)
class Chapter:
    """An incident as the page tells it."""

    title: str
    severity: Severity
    period: str
    leads: list[Lead]
    windows: range


def sentence(finding: Finding) -> str:
    return finding.message + (" (perhaps from its missing values)" if finding.confounded else "")


def facts(point: Point, portrait: Portrait) -> list[tuple[str, str]]:
    """Return a window's main figures, named and written out."""
    shift, estimated = point.shift, point.performance.estimated
    told = [("Rows", f"{point.window.rows:,}")]
    if point.status == "insufficient_data":
        return told
    if shift.magnitude is not None:
        told.append(("Shift magnitude", f"{shift.magnitude:.1%}"))
    if (target_rate := portrait.target_rate) is not None and shift.directional_effect is not None:
        after = max(0.0, target_rate + shift.directional_effect)
        told.append(("Expected target rate", f"{target_rate:.1%} → {after:.1%}"))
    if estimated is not None and estimated.roc_auc is not None:
        before = portrait.performance.roc_auc if portrait.performance else None
        values = (f"{each:.3f}" for each in (before, estimated.roc_auc) if each is not None)
        told.append(("Estimated ROC AUC", " → ".join(values)))
    return told


class Story:
    """A report judges all its windows. A `live` page tells how things stand now."""

    def __init__(self, timeline: Timeline, *, live: bool) -> None:
        self._timeline = timeline
        self._points = timeline.points
        self._live = live
        self._numbers = {name: number for number, name in enumerate(timeline.names)}
        incidents = list(timeline.recap.incidents.values())
        self._firing = [each.fired for each in incidents if each.resolved is None]
        if live:
            incidents.sort(key=lambda each: each.resolved is None)
            incidents.reverse()
        chapters = [self._chapter(each) for each in incidents]
        ranks = list(range(len(chapters)))
        if not live:
            ranks.sort(key=lambda at: _weight(chapters[at]))
        self.leading = [chapters[at] for at in sorted(ranks[:_LEADING_INCIDENTS])]
        self.others = [chapters[at] for at in sorted(ranks[_LEADING_INCIDENTS:_MOST_INCIDENTS])]
        self.untold = max(0, len(chapters) - _MOST_INCIDENTS)

    @property
    def tone(self) -> Tone:
        recap = self._timeline.recap
        if self._live and self._firing:
            return "alarm" if any(each.kind == "drift" for each in self._firing) else "watch"
        if not recap.judged:
            return "unknown"
        if self._live:
            return "watch" if self._points[self.focus].status == "drift" else "calm"
        return "alarm" if recap.drifted else "watch" if recap.incidents else "calm"

    @property
    def headline(self) -> str:
        if self._live and self._firing:
            return "; ".join(dict.fromkeys(map(_since, self._firing)))
        if self._live and self._timeline.recap.judged:
            return "The latest window drifted" if self.tone == "watch" else "No drift now"
        return self._timeline.recap.headline

    @property
    def lede(self) -> str:
        recap, told = self._timeline.recap, []
        if not self._points:
            return "The first result appears when a window ends."
        if self._live and recap.judged:
            flagged = recap.statuses["drift"] or "None"
            told.append(f"{flagged} of the last {wording.count(recap.judged, 'window')} drifted.")
        times = Counter(
            name
            for point in self._points
            if point.status == "drift"
            for name in moved(point.findings)[:3]
        )
        if times and (recap.drifted or self._live):
            names = [name for name, _ in times.most_common(3)]
            told.append(f"The findings most often name {listing(names, most=3)}.")
        elif recap.judged and not (recap.statuses["drift"] or recap.incidents or self._live):
            told.append("The features, and how they relate, stayed within their expected ranges.")
        return " ".join(told if self._live else told + recap.caveats)

    @property
    def focus(self) -> int:
        """The position of the window to show first: the latest if live, or else the worst."""
        places = range(len(self._points))
        judged = [at for at in places if self._points[at].status != "insufficient_data"]
        if self._live or not self._timeline.recap.statuses["drift"]:
            return max(judged or places, default=0)
        return self._worst(judged)

    @property
    def facts(self) -> list[tuple[str, str]]:
        if not self._timeline.recap.judged:
            return []
        point = self._points[self.focus]
        which = "Latest" if self._live or point.status != "drift" else "Worst"
        name = wording.name(point.window).removeprefix("window ")
        return [(f"{which} window", name), *facts(point, self._timeline.portrait)[1:]]

    @property
    def strip(self) -> list[tuple[float | None, int]]:
        """Runs of cells with the same share of drifting windows: None where none was judged."""
        statuses = np.array([point.status for point in self._points])
        cells = np.array_split(statuses, min(_STRIP_CELLS, len(statuses))) if self._points else []
        judged = (cell[cell != "insufficient_data"] for cell in cells)
        shares = (float(np.mean(cell == "drift")) if len(cell) else None for cell in judged)
        return [(share, len(list(run))) for share, run in groupby(shares)]

    def subject(self, finding: Finding) -> int | None:
        """Return the number of the feature that a finding is mainly about."""
        return self._numbers.get(finding.features[0]) if finding.features else None

    def _chapter(self, incident: Incident) -> Chapter:
        fired, resolved = incident.fired, incident.resolved
        windows = self._timeline.between(fired.window, resolved.window if resolved else None)
        first = self._timeline.between(fired.window, fired.window)
        at = first[0] if first else None
        leads = [Lead(sentence(each), at, self.subject(each)) for each in fired.findings]
        if fired.kind == "drift":
            leads = [replace(each, finding=number) for number, each in enumerate(leads)]
            leads += self._worsening(fired, windows)
        return Chapter(
            title=wording.KINDS[fired.kind],
            severity=incident.severity,
            period=incident.period,
            leads=leads or [Lead(fired.summary, at, None)],
            windows=windows,
        )

    def _worsening(self, fired: Alert, windows: range) -> list[Lead]:
        """Point to a later window of an incident, if it was clearly worse than the first."""
        if not windows:
            return []
        peak = self._worst(windows)
        point = self._points[peak]
        worse = True, SEVERITIES.index(fired.severity), _WORSE * (fired.shift.magnitude or 0)
        if not point.findings or point.gravity <= worse:
            return []
        text = f"At its worst, {wording.name(point.window)}: {sentence(point.findings[0])}"
        return [Lead(text, peak, None)]

    def _worst(self, places: Sequence[int]) -> int:
        """A scrap of a window, as at the end of a file, always looks far off, so it ranks lower."""
        scrap = np.median([self._points[at].window.rows for at in places]) / 4

        def rank(at: int) -> tuple[bool, bool, Gravity]:
            point = self._points[at]
            return point.gravity.drifted, point.window.rows > scrap, point.gravity

        return max(places, key=rank)


def _weight(chapter: Chapter) -> tuple[int, int]:
    return -SEVERITIES.index(chapter.severity), -len(chapter.windows)


def _since(firing: Alert) -> str:
    kind = wording.KINDS[firing.kind]
    if firing.kind == "no_data" or not firing.window.rows:
        return kind
    return f"{kind} since {wording.name(firing.window)}"
