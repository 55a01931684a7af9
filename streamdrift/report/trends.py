"""Figures over time: reconstruction error, the heat map, the shift and the performance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamdrift.records.batch import Floats, Ints
from streamdrift.records.events import Window
from streamdrift.records.measures import Performance, ReconstructionError, Shift
from streamdrift.report import style, wording
from streamdrift.report.axis import WindowAxis
from streamdrift.report.style import Json
from streamdrift.report.timeline import Point, Timeline

ROW_HEIGHT = 22
_HEAT_MAP_MARGINS = 60

# The heat map's colour is full at the largest distance, or at this one if all are smaller.
_MIN_COLOUR_RANGE = 0.2

_METRICS = {
    "roc_auc": ("ROC AUC", style.BLUE),
    "accuracy": ("Accuracy", style.TEAL),
    "f1": ("F1", style.PURPLE),
    "mae": ("MAE", style.BLUE),
    "rmse": ("RMSE", style.TEAL),
}


class TrendFigures:
    """Each figure is None if the results hold nothing for it."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._points = list(map(_if_judged, timeline.points))
        self.axis = WindowAxis([point.window for point in self._points])

    def all(self) -> dict[str, Json]:
        figures = {
            "reconstruction": self.reconstruction(),
            "features": self.features(),
            "magnitude": self.magnitude(),
            "effects": self.effects(),
            "performance": self.performance(),
        }
        return {name: figure for name, figure in figures.items() if figure is not None}

    def reconstruction(self) -> Json | None:
        """Draw the error and its band. The reference gets its own panel, as its times differ."""
        errors = [point.error for point in self._points]
        if all(error.value is None for error in errors):
            return None
        traces = _banded(self.axis, errors, style.BLUE)
        history = self._timeline.reference_profile.history
        if all(error.value is None for _, error in history):
            return self._figure(traces, 300)
        windows = [window for window, _ in history]
        before = WindowAxis(windows)
        panel = _banded(before, [error for _, error in history], style.MUTED)
        split = float(np.clip(len(history) / (len(history) + len(errors)), 0.22, 0.36))
        return self._figure(
            [trace | {"xaxis": "x2"} for trace in panel] + traces,
            300,
            xaxis=self.axis.layout(domain=[split + 0.025, 1]),
            xaxis2=before.layout(domain=[0, split], fixedrange=True, **_period(before, windows)),
            yaxis=style.y_axis(anchor="x2", zeroline=False),
            annotations=[style.heading("Reference", 0), style.heading("Analysis", split + 0.025)],
        )

    def ranking(self) -> Ints:
        """Return the features' numbers, from the most often flagged, then the most distant."""
        if not self._points:
            return np.arange(len(self._timeline.monitor.input.features))
        flagged = np.array([point.flagged for point in self._points])
        distance = np.nan_to_num([point.distance for point in self._points])
        return np.lexsort((-distance.sum(0), -(flagged * (0.01 + distance)).sum(0)))

    def features(self) -> Json | None:
        """Draw the heat map. A cell of several windows shows the worst, so no spike is lost."""
        axis, order = self.axis, self.ranking()
        points = [self._points[position] for position in axis.shown]
        if all(point.status == "insufficient_data" for point in points):
            return None
        distance = np.array([point.distance for point in points], np.float64)[:, order]
        flagged = np.array([point.flagged for point in points])[:, order]
        edges = axis.column_edges

        def worst(values: Floats) -> Floats:
            cells = np.full((len(edges) - 1, len(order)), np.nan)
            np.fmax.at(cells, axis.column, values)
            return cells.T.round(3)

        # A feature that is all missing is flagged, and has no distance.
        hot = worst(np.where(flagged, np.nan_to_num(distance), np.nan))
        calm = np.where(np.isnan(hot), worst(distance), np.nan)
        top = max(_MIN_COLOUR_RANGE, np.nan_to_num(hot).max(), np.nan_to_num(calm).max())
        layers = (("", calm, "#f1f4f8", "#7f95b2"), (", flagged", hot, "#f8cdb4", "#a8230f"))
        traces = [
            {
                "type": "heatmap",
                "x": axis.write(edges),
                "z": cells,
                "zmin": 0,
                "zmax": top,
                "colorscale": [[0, light], [1, dark]],
                "showscale": False,
                "xgap": 1 if len(edges) < 80 else 0,
                "ygap": 2,
                "hoverongaps": False,
                "hovertemplate": f"%{{y}}<br>%{{x}}<br>Distance %{{z:.3f}}{note}<extra></extra>",
            }
            for note, cells, light, dark in layers
        ]
        rows = style.y_axis(
            tickvals=list(range(len(order))),
            ticktext=[style.label(self._timeline.names[number]) for number in order],
            tickfont={"color": style.INK},
            range=[len(order) - 0.5, -0.5],
            ticks="",
            showgrid=False,
            zeroline=False,
        )
        return style.figure(
            traces,
            _HEAT_MAP_MARGINS + ROW_HEIGHT * len(order),
            xaxis=axis.layout(),
            yaxis=rows,
            margin={"l": 8, "r": 8, "t": 8, "b": _HEAT_MAP_MARGINS - 8},
        )

    def magnitude(self) -> Json | None:
        values = [point.shift.magnitude for point in self._points]
        drifted = [point.status == "drift" for point in self._points]
        traces = [
            _line(self.axis, values, "Magnitude", style.BLUE, ".1%"),
            _marks(self.axis, values, drifted, "Drift"),
        ]
        shares = style.y_axis(tickformat="~%", rangemode="tozero")
        return self._panel(traces, shares)

    def effects(self) -> Json | None:
        absolute = [point.shift.absolute_effect for point in self._points]
        directional = [point.shift.directional_effect for point in self._points]
        target = self._timeline.reference_profile.target
        if not target.is_share:
            # The absolute effect on a quantity depends on where its zero lies, so it is not drawn.
            title = {"text": style.label(target.unit or target.name)}
            trace = _line(self.axis, directional, "Directional", style.PURPLE, "+,.3~r")
            return self._panel([trace], style.y_axis(title=title, rangemode="tozero"))
        traces = [
            _line(self.axis, absolute, "Absolute", style.REFERENCE, ".1%"),
            _line(self.axis, directional, "Directional", style.PURPLE, "+.1%"),
        ]
        return self._panel(traces, style.y_axis(tickformat="~%", rangemode="tozero"))

    def performance(self) -> Json | None:
        """Draw each metric, estimated and realized. Crowded lines are averaged, to stay legible."""
        traces = []
        for metric, (name, colour) in _METRICS.items():
            for source, dash in (("estimated", "solid"), ("realized", "dot")):
                measured = (getattr(point.performance, source) for point in self._points)
                values = _numbers([getattr(metrics, metric, None) for metrics in measured])
                trace = _line(
                    self.axis,
                    self.axis.average(values).tolist(),
                    f"{name}, {source}",
                    colour,
                    ",.4~r" if metric in ("mae", "rmse") else ".3f",
                )
                trace["line"]["dash"] = dash
                legend = {"name": name, "legendgroup": name, "showlegend": source == "estimated"}
                traces.append(trace | legend | ({"mode": "lines"} if dash == "dot" else {}))
        return self._panel(traces, style.y_axis(zeroline=False))

    def _panel(self, traces: list[Json], yaxis: Json) -> Json | None:
        traces = [trace for trace in traces if len(trace["y"])]
        return self._figure(traces, 250, yaxis=yaxis, showlegend=True) if traces else None

    def _figure(self, traces: list[Json], height: int, **layout: Any) -> Json:
        common = {"xaxis": self.axis.layout(), "yaxis": style.y_axis(), "hovermode": "x unified"}
        return style.figure(traces, height, **(common | layout))


def _if_judged(point: Point) -> Point:
    """Blank the measures of a window with too few rows, whose noise would set the axis range."""
    if point.status != "insufficient_data":
        return point
    return replace(
        point,
        distance=np.full_like(point.distance, np.nan),
        error=ReconstructionError(),
        shift=Shift(),
        performance=Performance(),
    )


def _period(axis: WindowAxis, windows: Sequence[Window]) -> Json:
    """Return one label for the reference's narrow panel, where ticks would overlap."""
    first, last = windows[axis.shown[0]].start, windows[axis.shown[-1]].start
    text = wording.count(len(windows), "window")
    if first and last:
        text = "<br>to ".join(dict.fromkeys(str(each.date()) for each in (first, last)))
    # The label is put between windows, or a window's tooltip would show it as its name.
    middle = axis.write(axis.range.mean(keepdims=True) + axis.width / 7)
    return {
        "tickmode": "array",
        "tickvals": middle,
        "ticktext": [text],
        "ticks": "",
        "tickfont": {"size": 11},
    }


def _banded(axis: WindowAxis, errors: Sequence[ReconstructionError], colour: str) -> list[Json]:
    values = [error.value for error in errors]
    positions = axis.drawn(_numbers(values))
    # Each bound spans its whole window, so that even a single window has a band.
    sides = np.add.outer(axis.x[positions], [-axis.width / 2, axis.width / 2]).ravel()
    lower, upper = (
        _numbers([getattr(errors[position], bound) for position in positions]).repeat(2)
        for bound in ("lower", "upper")
    )
    known = ~np.isnan(lower + upper)
    band = {
        "type": "scatter",
        "name": "Expected range",
        "x": axis.write(np.concatenate([sides[known], sides[known][::-1]])),
        "y": np.concatenate([upper[known], lower[known][::-1]]),
        "mode": "none",
        "fill": "toself",
        "fillcolor": "rgba(127, 149, 178, 0.18)",
        "hoverinfo": "skip",
    }
    return [
        band,
        _line(axis, values, "Reconstruction error", colour, ".4~f"),
        _marks(axis, values, [error.alert for error in errors], "Outside the range"),
    ]


def _line(
    axis: WindowAxis, values: Sequence[float | None], name: str, colour: str, form: str
) -> Json:
    positions = axis.drawn(_numbers(values))
    x, y = axis.x[positions], _numbers(values)[positions]
    return {
        "type": "scatter",
        "name": name,
        "x": axis.write(x),
        "y": y,
        "mode": "lines+markers" if len(y) <= 60 else "lines",
        "line": {"color": colour, "width": 1.75 if len(y) < 300 else 1},
        "marker": {"size": 4},
        "hovertemplate": f"{name} %{{y:{form}}}<extra></extra>",
    }


def _marks(axis: WindowAxis, values: Sequence[float | None], chosen: list[bool], name: str) -> Json:
    positions = axis.drawn(np.where(chosen, _numbers(values), np.nan))
    return {
        "type": "scatter",
        "name": name,
        "x": axis.write(axis.x[positions]),
        "y": _numbers(values)[positions],
        "mode": "markers",
        "marker": {"symbol": "diamond", "size": 8 if len(values) < 200 else 6, "color": style.RED},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }


def _numbers(values: Sequence[float | None]) -> Floats:
    return np.array(values, np.float64).round(6)
