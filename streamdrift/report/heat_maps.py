"""Heat maps of the features and of the segments over time, each with its worst rows first."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdrift.records.batch import Floats, Ints
from streamdrift.report import style
from streamdrift.report.axis import WindowAxis
from streamdrift.report.style import Json
from streamdrift.report.timeline import Point, Timeline

ROW_HEIGHT = 22
_TOP_MARGIN, _BOTTOM_MARGIN = 20, 52
# New segments may have other names in every window, so only so many are kept.
_MAX_SEGMENTS = 100

# The features' colour is full at the largest distance, or at this one if all are smaller.
_MIN_DISTANCE_RANGE = 0.2
# The segments' colour is full at this multiple of a test's threshold.
_STRENGTH_RANGE = 4

_CALM, _HOT = ("#f1f4f8", "#7f95b2"), ("#f8cdb4", "#a8230f")


class _Layer(NamedTuple):
    values: Floats
    """Of shape (windows, rows), with NaN where the layer does not apply."""
    colours: tuple[str, str]
    tooltip: str


class HeatMaps:
    def __init__(self, timeline: Timeline, points: Sequence[Point], axis: WindowAxis) -> None:
        self._timeline, self._points, self._axis = timeline, points, axis
        shape = len(points), len(timeline.monitor.input.features)
        unjudged = np.array([0 if each.judged else np.nan for each in points]).reshape(-1, 1)
        usual = [profile.missing_rate for profile in timeline.profiles[: shape[1]]]
        self._flagged = np.reshape([each.flagged for each in points], shape).astype(bool)
        self._distance = np.reshape([each.distance for each in points], shape) + unjudged
        self._missing = np.reshape([each.missing for each in points], shape) + unjudged
        # A distance is that of the values that are present, so it says nothing of those that went.
        self._lost = self._flagged & (self._missing - usual > np.nan_to_num(self._distance))
        self.feature_order = self._rank_features()
        self.segment_order = _rank_segments(points)

    def features(self) -> Json | None:
        order, flagged, lost = self.feature_order, self._flagged, self._lost
        distance = "Distance %{z:.3f}"
        layers = [
            _Layer(self._distance, _CALM, distance),
            _Layer(np.where(flagged, self._distance, np.nan), _HOT, f"{distance}, flagged"),
            _Layer(np.where(lost, self._missing, np.nan), _HOT, "%{z:.1%} missing, flagged"),
        ]
        return self._figure(
            [self._timeline.names[number] for number in order],
            [each._replace(values=each.values[:, order]) for each in layers],
            float(np.nan_to_num(self._distance[self._axis.shown]).max(initial=_MIN_DISTANCE_RANGE)),
        )

    def segments(self) -> Json | None:
        """Segments that were never judged come last in the order, and get no row."""
        rows = {name: at for at, name in enumerate(self.segment_order)}
        calm, hot = np.full((2, len(self._points), len(rows)), np.nan)
        for position, point in enumerate(self._points):
            for name, segment in point.result.segments.items():
                if name in rows and segment.status != "insufficient_data":
                    drifts = segment.status == "drift"
                    (hot if drifts else calm)[position, rows[name]] = segment.strength or drifts
        strength = "%{z:.2f} × its limit"
        judged = np.count_nonzero(~np.isnan(np.fmax(calm, hot)).all(axis=0))
        layers = [
            _Layer(calm[:, :judged], _CALM, strength),
            _Layer(hot[:, :judged], _HOT, f"{strength}, drifting"),
        ]
        return self._figure(self.segment_order[:judged], layers, _STRENGTH_RANGE)

    def _rank_features(self) -> Ints:
        """Put first the features that are flagged most often and most gravely."""
        gravity = np.nan_to_num(np.where(self._lost, self._missing, self._distance))
        return np.lexsort((-gravity.sum(0), -(self._flagged * (0.01 + gravity)).sum(0)))

    def _figure(self, names: Sequence[str], layers: Sequence[_Layer], top: float) -> Json | None:
        """A cell shows the last layer that applies, and of several windows the worst."""
        axis, edges = self._axis, self._axis.column_edges
        taken, traces = np.zeros((len(names), len(edges) - 1), bool), list[Json]()
        for values, (light, dark), tooltip in reversed(layers):
            cells = np.full(taken.shape, np.nan)
            np.fmax.at(cells.T, axis.column, values[axis.shown])
            cells[taken] = np.nan
            taken |= ~np.isnan(cells)
            trace = {
                "type": "heatmap",
                "x": axis.write(edges),
                "z": cells.round(3),
                "zmin": 0,
                "zmax": top,
                "colorscale": [[0, light], [1, dark]],
                "showscale": False,
                "xgap": 1 if len(edges) < 80 else 0,
                "ygap": 2,
                "hoverongaps": False,
                "hovertemplate": f"%{{y}}<br>%{{x}}<br>{tooltip}<extra></extra>",
            }
            traces = [trace, *traces] if not np.isnan(cells).all() else traces
        if not traces:
            return None
        rows = style.y_axis(
            tickvals=list(range(len(names))),
            ticktext=style.labels(names),
            tickfont={"color": style.INK},
            range=[len(names) - 0.5, -0.5],
            ticks="",
            showgrid=False,
            zeroline=False,
        )
        return style.figure(
            traces,
            _TOP_MARGIN + _BOTTOM_MARGIN + ROW_HEIGHT * len(names),
            xaxis=axis.layout(),
            yaxis=rows,
            margin={"l": 8, "r": 8, "t": _TOP_MARGIN, "b": _BOTTOM_MARGIN},
            meta={"names": list(names), "tooltips": list(map(style.tooltip, names))},
        )


def _rank_segments(points: Sequence[Point]) -> list[str]:
    """Put first those that drifted most often, then most strongly, then with most rows judged."""
    drifts, strengths, rows = Counter[str](), dict[str, float](), Counter[str]()
    for point in points:
        for name, segment in point.result.segments.items():
            rows[name] += segment.rows * (segment.status != "insufficient_data")
            if segment.status == "drift":
                drifts[name] += 1
                strengths[name] = max(strengths.get(name, 0), segment.strength or 0)
    ranked = sorted(rows, key=lambda it: (-drifts[it], -strengths.get(it, 0), -rows[it], it))
    return ranked[:_MAX_SEGMENTS]
