"""One window in words: its numbers, and what a reader must know before trusting them."""

from collections.abc import Iterator

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.records.events import Result
from streamdrift.records.measures import Finding, Metrics, Output, Performance, Segment
from streamdrift.records.reasons import leading
from streamdrift.report import wording
from streamdrift.report.timeline import MIN_SHOWN_SHARE, Point, Timeline
from streamdrift.wording import figures, listing, percent

Fact = tuple[str, str]
"""A name, and a formatted value."""

_METRICS = {"roc_auc": "ROC AUC", "accuracy": "accuracy", "mae": "MAE", "rmse": "RMSE"}
_MAX_CLASSES = 4


def sentence(finding: Finding) -> str:
    return finding.message + (" (perhaps from its missing values)" if finding.confounded else "")


def too_thin(rows: int) -> str:
    return f"{wording.count(rows, 'row')}, and a verdict needs {MIN_ROWS}"


def _plus_or_minus(margin: float) -> str:
    return f" ±{figures(margin, digits=2)[0]}"


class WindowFacts:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._profile = timeline.reference_profile
        self._target = self._profile.target

    def leading(self, point: Point) -> list[Fact]:
        """Return the few numbers that the top of a page gives."""
        result = point.result
        named = [("Shift magnitude", self._share(result.shift.magnitude))]
        named += [self._expected(result), *list(self._estimates(result))[:1]]
        return [each for each in named if each[1]]

    def realized(self, result: Result) -> list[Fact]:
        measured = result.performance.realized
        return [
            (f"Realized {name}", self._metric(getattr(measured, metric)))
            for metric, name in self._metrics(measured)
        ]

    def all(self, point: Point) -> list[Fact]:
        result, named = point.result, [("Rows", f"{point.window.rows:,}")]
        if not point.judged:
            return named
        shift, error = result.shift, result.reconstruction_error
        if error.value and error.lower is not None and error.upper is not None:
            value, lower, upper = figures(error.value, error.lower, error.upper)
            named.append(("Reconstruction error (band)", f"{value} ({lower} to {upper})"))
        usual = f" (usually up to {shift.usual_magnitude:.1%})" if shift.usual_magnitude else ""
        named.append(("Shift magnitude", self._share(shift.magnitude) + usual))
        named += [self._expected(result), *self._estimates(result), *self.realized(result)]
        named.append(("Rows with a late label", f"{result.labelled:,}" if result.labelled else ""))
        named += self._outputs(result)
        drifting = [name for name, each in result.segments.items() if each.status == "drift"]
        new = [name for name, each in result.segments.items() if each.new]
        ids = [id for finding in point.findings for id in finding.examples]
        named.append(("Drifting segments", listing(drifting, limit=3)))
        named += [("New segments", listing(new, limit=3)), ("Example ids", ", ".join(ids[:5]))]
        return [each for each in named if each[1]]

    def caveats(self, point: Point) -> list[str]:
        """Return sentences on what a window's verdict rests on, where that is not the usual."""
        result, basis, said = point.result, point.result.basis, []
        repeats = result.duplicate_rate or 0
        if not point.judged and point.window.rows < MIN_ROWS:
            said.append(f"The window is too thin to judge: it has {too_thin(point.window.rows)}.")
        elif not point.judged:
            said.append(f"A verdict needs {MIN_ROWS} rows that are not duplicates.")
        elif basis and basis.windows > 1:
            said.append(
                f"The window is too thin to judge alone: it has {too_thin(point.window.rows)}. "
                f"The verdict rests on the {basis.rows:,} rows of the last {basis.windows} windows."
            )
        if result.coverage < 1:
            said.append(
                f"The data covers {result.coverage:.0%} of the window, which widens limits."
            )
        if repeats >= MIN_SHOWN_SHARE:
            worth = f", so the tests count {basis.effective_rows:,}" if basis else ""
            said.append(f"{percent(repeats)} of the rows are duplicates{worth}.")
        if point.invalid:
            names, worst = (
                self._timeline.names,
                sorted(point.invalid.items(), key=lambda it: -it[1]),
            )
            shares = [f"{names[at]} ({percent(rate)})" for at, rate in worst]
            said.append(f"Values are invalid, and count as missing, in {listing(shares)}.")
        if result.invalid_outputs:
            said.append(
                f"Some of the model's outputs are invalid: {leading(result.invalid_outputs)}."
            )
        if result.blind_spots:
            said.append(f"The model is not watched: {'; '.join(result.blind_spots)}.")
        return said

    def segment(self, segment: Segment) -> list[Fact]:
        named = [("Rows", f"{segment.rows:,}")]
        if segment.status != "insufficient_data":
            named += self._outputs(segment)
            named.append(("Effect on the target", self.effect(segment.directional_effect)))
            named += self._first_metrics(segment.performance)
        return [each for each in named if each[1]]

    def effect(self, effect: float | None) -> str:
        return "" if effect is None else self._timeline.task.format_effect(effect)

    def _expected(self, result: Result) -> Fact:
        shift, name = result.shift, f"Expected {self._target.name}"
        effect, usual = shift.directional_effect, self._profile.target_rate
        if effect is None or usual is None:
            return name, ""
        if shift.expected_target is not None:  # An accepted baseline has another usual value.
            usual = shift.expected_target - effect
        if self._target.is_share:
            told = f"{max(0.0, usual):.1%} → {max(0.0, usual + effect):.1%}"
            margin = shift.target_margin and f" ±{100 * shift.target_margin:.1f}"
        else:
            told = " → ".join(figures(usual, usual + effect))
            margin = shift.target_margin and _plus_or_minus(shift.target_margin)
        return name + ", extrapolated" * shift.extrapolated, f"{told}{margin or ''}{self._unit}"

    def _estimates(self, result: Result) -> Iterator[Fact]:
        estimated, margins = result.performance.estimated, result.performance.margin
        usual = None if result.baseline else self._profile.performance
        for metric, name in self._metrics(estimated):
            values = [getattr(each, metric, None) for each in (usual, estimated)]
            told = self._metric(*(each for each in values if each is not None), unit=False)
            if margin := getattr(margins, metric, None):
                told += f" ±{margin:.3f}" if self._target.is_share else _plus_or_minus(margin)
            doubt = ", extrapolated" * result.shift.extrapolated
            yield f"Estimated {name}{doubt}", told + self._unit

    def _first_metrics(self, performance: Performance) -> Iterator[Fact]:
        for basis in ("estimated", "realized"):
            measured = getattr(performance, basis)
            for metric, name in self._metrics(measured)[:1]:
                yield f"{basis.capitalize()} {name}", self._metric(getattr(measured, metric))

    def _outputs(self, of: Result | Segment) -> Iterator[Fact]:
        if self._timeline.monitor.input.task != "multiclass":
            for role in ("score", "prediction", "label"):
                yield f"Mean {role}", self._output(getattr(of, role))
            return
        yield "Mean confidence", self._output(of.score)
        classes = of.classes if isinstance(of, Result) else {}
        for basis, name in (("predicted", "Predicted classes"), ("realized", "Labelled classes")):
            shares = [(getattr(each, basis), label) for label, each in classes.items()]
            ranked = sorted((each for each in shares if each[0]), reverse=True)
            yield name, listing([f"{label} {share:.0%}" for share, label in ranked], _MAX_CLASSES)

    def _output(self, output: Output | None) -> str:
        if output is None or output.mean is None:
            return ""
        mean = self._share(output.mean) if self._target.is_share else self._metric(output.mean)
        missing = output.missing_rate or 0
        return mean + f" ({percent(missing)} missing)" * (missing >= MIN_SHOWN_SHARE)

    def _metric(self, *values: float, unit: bool = True) -> str:
        written = (f"{each:.3f}" for each in values) if self._target.is_share else figures(*values)
        return " → ".join(written) + self._unit * unit

    @property
    def _unit(self) -> str:
        return f" {self._target.unit}" if self._target.unit else ""

    @staticmethod
    def _share(value: float | None) -> str:
        return "" if value is None else f"{value:.1%}"

    @staticmethod
    def _metrics(measured: Metrics | None) -> list[tuple[str, str]]:
        return [each for each in _METRICS.items() if getattr(measured, each[0], None) is not None]
