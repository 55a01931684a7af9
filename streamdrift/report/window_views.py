"""What a page's close-up shows of each window, beside the histograms that `payload` packs."""

from collections.abc import Sequence

import numpy as np
import orjson
from numpy.typing import NDArray

from streamdrift.records.measures import Distribution, Finding, Segment
from streamdrift.report import closeups, wording
from streamdrift.report.facts import WindowFacts, sentence
from streamdrift.report.style import Json
from streamdrift.report.timeline import Point, Timeline

# A report holds about this many tables of feature pairs. Each window keeps at least its first.
_MAX_PAIR_TABLES = 10_000
# It describes about this many segments in all. Each window keeps at least its three worst.
_MAX_SEGMENTS, _MIN_SEGMENTS = 20_000, 3
# The same for features with values beyond the reference's range.
_MAX_TAILS, _MIN_TAILS = 100_000, 5


class WindowViews:
    """`segments` are the names that the page can choose among."""

    def __init__(self, timeline: Timeline, points: Sequence[Point], segments: list[str]) -> None:
        self._timeline, self._facts = timeline, WindowFacts(timeline)
        self._count = max(len(points), 1)
        self._segments = {name: number for number, name in enumerate(segments)}
        self._features = {name: number for number, name in enumerate(timeline.names)}
        self._pair_numbers: dict[bytes, int] = {}
        self.pairs: list[Json] = []
        """One figure for each pair of features, into which the page puts a window's table."""
        self.windows = list(map(self._window, points))

    def _window(self, point: Point) -> Json:
        result, timeline = point.result, self._timeline
        findings = list(map(self._finding, point.findings))
        joint = [at for at, each in enumerate(point.findings) if each.pair is not None]
        for at in joint[: max(1, _MAX_PAIR_TABLES // self._count)]:
            findings[at]["pair"] = self._pair(point.findings[at])
        outside = sorted(point.beyond.items(), key=lambda each: -each[1].below - each[1].above)
        tails = {
            str(at): closeups.tails(
                timeline.profiles[at], beyond, float(point.counts[timeline.bins[at]].sum())
            )
            for at, beyond in outside[: max(_MIN_TAILS, _MAX_TAILS // self._count)]
        }
        named = [each for each in result.segments.items() if each[0] in self._segments]
        named.sort(key=lambda each: (each[1].status != "drift", -(each[1].strength or 0)))
        described = named[: max(_MIN_SEGMENTS, _MAX_SEGMENTS // self._count)]
        optional = {
            "provisional": not result.final,
            "rebased": bool(result.baseline),
            "caveats": self._facts.caveats(point),
            "message": result.shift.message if point.judged else None,
            "effects": [[at, self._facts.effect(each)] for at, each in point.effects.items()],
            "tails": tails,
            "segments": {str(self._segments[name]): self._segment(it) for name, it in described},
        }
        return {
            "key": wording.key(point.window),
            "name": wording.dated_name(point.window),
            "status": point.status,
            "facts": self._facts.all(point),
            "findings": findings,
            **{name: value for name, value in optional.items() if value},
        }

    def _finding(self, finding: Finding) -> Json:
        return {
            "text": sentence(finding),
            "feature": self._timeline.subject(finding),
            "segment": self._segments.get(finding.segment or ""),
        }

    def _segment(self, segment: Segment) -> Json:
        own = {self._features.get(name): each for name, each in segment.features.items()}
        if segment.status == "drift" and segment.score and self._timeline.reference_profile.score:
            own[len(self._timeline.names) - 1] = Distribution(segment.score.histogram)
        distributions = {
            str(at): {
                "counts": each.histogram,
                "tails": closeups.tails(
                    self._timeline.profiles[at], each.beyond, sum(each.histogram)
                ),
            }
            for at, each in own.items()
            if at is not None and each.histogram
        }
        return {
            "status": segment.status,
            "new": segment.new,
            "facts": self._facts.segment(segment),
            "features": distributions,
        }

    def _pair(self, finding: Finding) -> tuple[int, NDArray[np.int64]]:
        """Return the figure's number, and the window's table in thousandths to save space."""
        table = finding.pair
        assert table is not None
        identity = orjson.dumps([finding.features, table.rows, table.columns, table.reference])
        if identity not in self._pair_numbers:
            self._pair_numbers[identity] = len(self.pairs)
            self.pairs.append(closeups.pair(finding.features, table))
        thousandths = np.rint(np.multiply(table.window, 1000)).astype(np.int64)
        return self._pair_numbers[identity], thousandths
