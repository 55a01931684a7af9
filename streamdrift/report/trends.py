"""Figures over time: reconstruction error, the shift, the model's outputs and its performance."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamdrift.records.batch import Floats
from streamdrift.records.events import Result, Window
from streamdrift.records.measures import ClassShares, ReconstructionError
from streamdrift.report import style, traces, wording
from streamdrift.report.axis import WindowAxis
from streamdrift.report.heat_maps import HeatMaps
from streamdrift.report.style import Json
from streamdrift.report.timeline import Timeline

_METRICS = {
    "roc_auc": ("ROC AUC", style.BLUE),
    "accuracy": ("Accuracy", style.TEAL),
    "f1": ("F1", style.PURPLE),
    "mae": ("MAE", style.BLUE),
    "rmse": ("RMSE", style.TEAL),
}
_CLASS_COLOURS = (style.BLUE, style.TEAL, style.PURPLE, style.AMBER, style.INK, style.REFERENCE)
_QUANTITY = ",.4~r"


class TrendFigures:
    """Each figure is None if the results hold nothing for it."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._points = timeline.points
        self._target = timeline.reference_profile.target
        self.axis = WindowAxis([point.window for point in self._points])
        self.heat_maps = HeatMaps(timeline, self._points, self.axis)

    def all(self) -> dict[str, Json]:
        figures = {
            "reconstruction": self.reconstruction(),
            "features": self.heat_maps.features(),
            "segments": self.heat_maps.segments(),
            "magnitude": self.magnitude(),
            "effects": self.effects(),
            "outputs": self.outputs(),
            "performance": self.performance(),
        }
        return {name: figure for name, figure in figures.items() if figure is not None}

    def reconstruction(self) -> Json | None:
        """Draw the error and its band. The reference gets its own panel, as its times differ."""
        errors = [
            point.result.reconstruction_error if point.judged else ReconstructionError()
            for point in self._points
        ]
        if all(error.value is None for error in errors):
            return None
        analysis = _banded(self.axis, errors, style.BLUE)
        history = self._timeline.reference_profile.history
        if all(error.value is None for _, error in history):
            return self._figure(analysis, 300)
        windows = [window for window, _ in history]
        before = WindowAxis(windows)
        panel = _banded(before, [error for _, error in history], style.MUTED)
        split = float(np.clip(len(history) / (len(history) + len(errors)), 0.22, 0.36))
        return self._figure(
            [trace | {"xaxis": "x2"} for trace in panel] + analysis,
            300,
            xaxis=self.axis.layout(domain=[split + 0.025, 1]),
            xaxis2=before.layout(domain=[0, split], fixedrange=True, **_period(before, windows)),
            yaxis=style.y_axis(anchor="x2", zeroline=False),
            annotations=[style.heading("Reference", 0), style.heading("Analysis", split + 0.025)],
        )

    def magnitude(self) -> Json | None:
        axis, values = self.axis, self._series(lambda it: it.shift.magnitude)
        usual = self._series(lambda it: it.shift.usual_magnitude or None)
        drifted = self._series(lambda it: it.status == "drift") == 1
        drawn = [
            traces.line(axis, values, "Magnitude", style.BLUE, ".1%"),
            traces.marks(axis, values, drifted, "Drift"),
            traces.band(axis, 0 * usual, usual, "Usual"),
        ]
        return self._panel(drawn, tickformat="~%", rangemode="tozero")

    def effects(self) -> Json | None:
        axis, is_share = self.axis, self._target.is_share
        effect = self._series(lambda it: it.shift.directional_effect)
        margin = self._series(lambda it: it.shift.target_margin)
        doubtful = self._series(lambda it: it.shift.extrapolated) == 1
        drawn = [
            traces.line(
                axis, effect, "Directional", style.PURPLE, "+.1%" if is_share else "+,.3~r"
            ),
            traces.marks(axis, effect, doubtful, "Extrapolated", "x-thin-open", style.AMBER),
            traces.band(axis, effect - margin, effect + margin, "Margin"),
        ]
        if not is_share:
            # The absolute effect on a quantity depends on where its zero lies, so it is not drawn.
            return self._panel(drawn, title=self._unit, rangemode="tozero")
        absolute = self._series(lambda it: it.shift.absolute_effect)
        drawn.insert(0, traces.line(axis, absolute, "Absolute", style.REFERENCE, ".1%"))
        return self._panel(drawn, tickformat="~%", rangemode="tozero")

    def outputs(self) -> Json | None:
        """Draw each output's mean, or the predicted shares of the commonest classes."""
        if self._timeline.monitor.input.task == "multiclass":
            return self._panel(self._classes(), tickformat="~%", rangemode="tozero")
        is_share, drawn = self._target.is_share, []
        colours = {"score": style.PURPLE, "prediction": style.BLUE, "label": style.TEAL}
        for role, colour in colours.items():
            means = self._mean(lambda it, role=role: getattr(getattr(it, role), "mean", None))
            form = ".1%" if is_share else _QUANTITY
            drawn.append(traces.line(self.axis, means, role.capitalize(), colour, form))
        if is_share:
            return self._panel(drawn, tickformat="~%", rangemode="tozero")
        return self._panel(drawn, title=self._unit, zeroline=False)

    def performance(self) -> Json | None:
        """Draw each metric, estimated and realized, and the margin of the first."""
        drawn, margins = [], []
        for metric, (name, colour) in _METRICS.items():
            estimated, realized, margin = (
                self._mean(lambda it, b=basis, m=metric: getattr(vars(it.performance)[b], m, None))
                for basis in ("estimated", "realized", "margin")
            )
            form = ".3f" if self._target.is_share else _QUANTITY
            solid = traces.line(self.axis, estimated, f"{name}, estimated", colour, form)
            dotted = traces.line(self.axis, realized, f"{name}, realized", colour, form, "dot")
            for trace in (solid, dotted):
                listed = trace is solid or not len(solid["y"])
                drawn.append(trace | {"name": name, "legendgroup": name, "showlegend": listed})
            band = traces.band(self.axis, estimated - margin, estimated + margin, f"{name} margin")
            margins += [band] if len(band["y"]) else []
        title = None if self._target.is_share else self._unit
        return self._panel(drawn + margins[:1], title=title, zeroline=False)

    def volume(self) -> Json | None:
        """Draw every window's rows, but only if too few of them have been a problem."""
        incidents = self._timeline.summary.incidents.values()
        few = any(each.fired.kind == "volume" for each in incidents)
        unjudged = np.array([not point.judged for point in self._points], bool)
        if not (few or unjudged.sum() > 1):
            return None
        rows = np.array([point.window.rows for point in self._points], np.float64)
        drawn = [
            traces.line(self.axis, rows, "Rows", style.BLUE, ",d"),
            traces.marks(self.axis, rows, unjudged, "Too few to judge", "circle", style.REFERENCE),
        ]
        return self._panel(drawn, rangemode="tozero")

    def _classes(self) -> list[Json]:
        def share(result: Result, name: str) -> float | None:
            shares = result.classes.get(name, ClassShares())
            return shares.expected if shares.predicted is None else shares.predicted

        totals = Counter[str]()
        for point in self._points:
            totals.update({name: share(point.result, name) or 0 for name in point.result.classes})
        names = [name for name, _ in totals.most_common(len(_CLASS_COLOURS))]
        return [
            traces.line(self.axis, self._mean(lambda it, n=name: share(it, n)), text, colour, ".1%")
            for name, text, colour in zip(names, style.labels(names), _CLASS_COLOURS, strict=False)
        ]

    @property
    def _unit(self) -> Json:
        return {"text": style.label(self._target.unit or self._target.name)}

    def _series(self, read: Callable[..., float | None]) -> Floats:
        """Read each result. One of too few rows gives NaN, as its noise would set the range."""
        values = [read(point.result) if point.judged else None for point in self._points]
        return np.array(values, np.float64)

    def _mean(self, read: Callable[..., float | None]) -> Floats:
        """Average a crowded series, so that several lines in one figure stay legible."""
        return self.axis.average(self._series(read))

    def _panel(self, drawn: list[Json], **yaxis: Any) -> Json | None:
        drawn = [trace for trace in drawn if len(trace["y"])]
        layout = {"yaxis": style.y_axis(**yaxis), "showlegend": True}
        return self._figure(drawn, 250, **layout) if drawn else None

    def _figure(self, drawn: list[Json], height: int, **layout: Any) -> Json:
        common = {"xaxis": self.axis.layout(), "yaxis": style.y_axis(), "hovermode": "x unified"}
        return style.figure(drawn, height, **(common | layout))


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
    fields = [(each.value, each.lower, each.upper, each.alert) for each in errors]
    values, lower, upper, alerts = np.array(fields, np.float64).T
    return [
        traces.band(axis, lower, upper, "Expected range"),
        traces.line(axis, values, "Reconstruction error", colour, ".4~f"),
        traces.marks(axis, values, alerts == 1, "Outside the range"),
    ]
