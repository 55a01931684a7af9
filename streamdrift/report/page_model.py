"""The text at the top of a page: the verdict, and the incidents with their findings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np

from streamdrift.records.events import Alert
from streamdrift.records.measures import SEVERITIES, Finding, Severity
from streamdrift.records.profile import ReferenceProfile
from streamdrift.report import wording
from streamdrift.report.run_summary import Incident, Seriousness, moved_features
from streamdrift.report.timeline import Point, Timeline
from streamdrift.wording import change, figures, listing

Tone = Literal["calm", "alarm", "watch", "unknown"]

# These keep the page readable: the incidents shown unfolded, those listed at all, and the cells in
# the strip of verdicts.
_LEADING_INCIDENTS = 5
_MAX_INCIDENTS = 300
_STRIP_CELLS = 120
# An incident's worst window is mentioned if its magnitude is over this multiple of the first's.
_WORSE_FACTOR = 1.25


@dataclass(frozen=True)
class FindingLink:
    """A finding, and what a click on it shows: a window, and a feature or a pair in it."""

    text: str
    window: int | None
    feature: int | None
    finding: int | None = None


@dataclass(frozen=True)
class IncidentView:
    """An incident as the page shows it."""

    title: str
    severity: Severity
    period: str
    links: list[FindingLink]
    windows: range


def sentence(finding: Finding) -> str:
    return finding.message + (" (perhaps from its missing values)" if finding.confounded else "")


def facts(point: Point, reference_profile: ReferenceProfile) -> list[tuple[str, str]]:
    """Return a window's main numbers, each as a name and a formatted value."""
    shift, estimated = point.shift, point.performance.estimated
    named = [("Rows", f"{point.window.rows:,}")]
    if point.status == "insufficient_data":
        return named
    if shift.magnitude is not None:
        named.append(("Shift magnitude", f"{shift.magnitude:.1%}"))
    usual, target = reference_profile.target_rate, reference_profile.target
    unit = f" {target.unit}" if target.unit else ""
    if usual is not None and shift.directional_effect is not None:
        after = usual + shift.directional_effect
        told = f"{usual:.1%} → {max(0.0, after):.1%}" if target.is_share else change(usual, after)
        named.append((f"Expected {target.name}", told + unit))
    for metric, name in (("roc_auc", "ROC AUC"), ("mae", "MAE")):
        if (now := getattr(estimated, metric, None)) is not None:
            before = getattr(reference_profile.performance, metric, None)
            values = [each for each in (before, now) if each is not None]
            written = (f"{each:.3f}" for each in values) if target.is_share else figures(*values)
            named.append((f"Estimated {name}", " → ".join(written) + unit))
    return named


class PageModel:
    """What verdict.html shows. A report covers all windows, and a `live` page the present."""

    def __init__(self, timeline: Timeline, *, live: bool) -> None:
        self._timeline = timeline
        self._points = timeline.points
        self._live = live
        self._numbers = {name: number for number, name in enumerate(timeline.names)}
        incidents = list(timeline.summary.incidents.values())
        self._firing = [each.fired for each in incidents if each.resolved is None]
        if live:
            incidents.sort(key=lambda each: each.resolved is None)
            incidents.reverse()
        views = [self._view(each) for each in incidents]
        ranks = list(range(len(views)))
        if not live:
            ranks.sort(key=lambda at: _weight(views[at]))
        self.leading = [views[at] for at in sorted(ranks[:_LEADING_INCIDENTS])]
        self.others = [views[at] for at in sorted(ranks[_LEADING_INCIDENTS:_MAX_INCIDENTS])]
        self.omitted = max(0, len(views) - _MAX_INCIDENTS)

    @property
    def tone(self) -> Tone:
        summary = self._timeline.summary
        if self._live and self._firing:
            return "alarm" if any(each.kind == "drift" for each in self._firing) else "watch"
        if not summary.judged:
            return "unknown"
        if self._live:
            return "watch" if self._points[self.focus].status == "drift" else "calm"
        return "alarm" if summary.drifted else "watch" if summary.incidents else "calm"

    @property
    def headline(self) -> str:
        if self._live and self._firing:
            return "; ".join(dict.fromkeys(map(_since, self._firing)))
        if self._live and self._timeline.summary.judged:
            return "The latest window drifted" if self.tone == "watch" else "No drift now"
        return self._timeline.summary.headline

    @property
    def introduction(self) -> str:
        summary, sentences = self._timeline.summary, []
        if not self._points:
            return "The first result appears when a window ends."
        if self._live and summary.judged:
            flagged = summary.statuses["drift"] or "None"
            sentences.append(
                f"{flagged} of the last {wording.count(summary.judged, 'window')} drifted."
            )
        times = Counter(
            name
            for point in self._points
            if point.status == "drift"
            for name in moved_features(point.findings)[:3]
        )
        if times and (summary.drifted or self._live):
            names = [name for name, _ in times.most_common(3)]
            sentences.append(f"The findings most often name {listing(names, limit=3)}.")
        elif summary.judged and not (summary.statuses["drift"] or summary.incidents or self._live):
            sentences.append(
                "The features, and how they relate, stayed within their expected ranges."
            )
        return " ".join(sentences if self._live else sentences + summary.caveats)

    @property
    def focus(self) -> int:
        """The position of the window to show first: the latest if live, or else the worst."""
        positions = range(len(self._points))
        judged = [at for at in positions if self._points[at].status != "insufficient_data"]
        if self._live or not self._timeline.summary.statuses["drift"]:
            return max(judged or positions, default=0)
        return self._worst(judged)

    @property
    def facts(self) -> list[tuple[str, str]]:
        if not self._timeline.summary.judged:
            return []
        point = self._points[self.focus]
        which = "Latest" if self._live or point.status != "drift" else "Worst"
        name = wording.name(point.window).removeprefix("window ")
        return [(f"{which} window", name), *facts(point, self._timeline.reference_profile)[1:]]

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

    def _view(self, incident: Incident) -> IncidentView:
        fired, resolved = incident.fired, incident.resolved
        windows = self._timeline.between(fired.window, resolved.window if resolved else None)
        first = self._timeline.between(fired.window, fired.window)
        at = first[0] if first else None
        links = [FindingLink(sentence(each), at, self.subject(each)) for each in fired.findings]
        if fired.kind == "drift":
            links = [replace(each, finding=number) for number, each in enumerate(links)]
            links += self._worsening(fired, windows)
        return IncidentView(
            title=wording.KINDS[fired.kind],
            severity=incident.severity,
            period=incident.period,
            links=links or [FindingLink(fired.summary, at, None)],
            windows=windows,
        )

    def _worsening(self, fired: Alert, windows: range) -> list[FindingLink]:
        """Point to a later window of an incident, if it was clearly worse than the first."""
        if not windows:
            return []
        peak = self._worst(windows)
        point = self._points[peak]
        worse = True, SEVERITIES.index(fired.severity), _WORSE_FACTOR * (fired.shift.magnitude or 0)
        if not point.findings or point.seriousness <= worse:
            return []
        text = f"At its worst, {wording.name(point.window)}: {sentence(point.findings[0])}"
        return [FindingLink(text, peak, None)]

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


def _weight(view: IncidentView) -> tuple[int, int]:
    return -SEVERITIES.index(view.severity), -len(view.windows)


def _since(firing: Alert) -> str:
    kind = wording.KINDS[firing.kind]
    if firing.kind == "no_data" or not firing.window.rows:
        return kind
    return f"{kind} since {wording.name(firing.window)}"
