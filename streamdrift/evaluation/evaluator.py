"""Assesses windows in three steps: measure, decide and explain.

This is the statistics alone. The engine's `StreamEvaluator` decides when a window is assessed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.traces import Trace, measure_traces
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.detectors.faults import FaultTests
from streamdrift.detectors.suite import build_suites
from streamdrift.evaluation.decide import Decisions, decide
from streamdrift.evaluation.distributions import Distributions
from streamdrift.evaluation.effects import Effects
from streamdrift.evaluation.explain import Explainer, Explanation
from streamdrift.evaluation.limits import Limits
from streamdrift.evaluation.measure import Measurer, Statistics, WindowMetrics
from streamdrift.evaluation.model import ModelEvaluator
from streamdrift.evaluation.severity import grade, grade_findings
from streamdrift.metrics import FEATURE_METRICS
from streamdrift.metrics.statistics import mean
from streamdrift.records.batch import Floats
from streamdrift.records.measures import Assessment, Feature, ReconstructionError, nullable
from streamdrift.reference import Reference
from streamdrift.shift import ShiftMeter
from streamdrift.shift.domain_classifier import Rows
from streamdrift.sketches import Summary, SummaryStack
from streamdrift.sketches.bins import BINS

Trend = Floats
"""A row per feature: its location's shift in deviations, the rows behind that, and its mean."""

NO_TREND: Trend = np.empty((0, 3))

# Bounds on a stack: its windows; the values of its arrays, which keeps them in the processor's
# cache; and the values of its summaries with their segments, which keeps them under about 32 MB.
_MAX_STACK = 64
_MAX_STACK_VALUES = 2**18
_MAX_SUMMARY_VALUES = 2**22


class WindowEvaluator:
    """Assesses one monitor's windows. It keeps nothing from one window to the next."""

    def __init__(
        self, reference: Reference, monitor: Monitor, baseline: Baseline | None = None
    ) -> None:
        """`baseline` replaces the reference's own. It must have been learned with its encoder."""
        reference.check(monitor)
        encoder, baseline = reference.encoder, baseline or reference.baseline
        classes = list(encoder.task.measure_reference(baseline.totals).classes)
        self._hash, self._limits = reference.hash, Limits(monitor, classes)
        self._whole, self._segments = build_suites(monitor, encoder, baseline)
        self._context = self._whole.context
        self._usual = encoder.task.measure_reference(baseline.totals)
        self._meter = ShiftMeter(
            encoder.schema,
            baseline.sketch.counts,
            encoder.copula.scoring.normal,
            Rows(baseline.sample, baseline.sample_target),
            baseline.target_sums.sums if baseline.target_sums else None,
            self._usual.target,
        )
        self._measurer = Measurer(self._whole, self._segments, self._meter)
        self._faults = FaultTests.of(self._context.calibration, monitor.thresholds)
        self._explainer = Explainer(self._whole, self._segments, self._faults)
        self._effects = Effects(self._context, self._usual.target)
        self._model = ModelEvaluator(self._context)
        self._distributions = Distributions(encoder, reference.baseline)
        width = len(encoder.schema) * BINS + sum(d.tests for d in self._whole.detectors.values())
        held = width * (1 + len(self._segments))
        fitting = min(_MAX_STACK, _MAX_STACK_VALUES // width, _MAX_SUMMARY_VALUES // held)
        self.stack_size = max(fitting, 1)
        """How many windows are assessed at once. Passing more saves no further time."""

    def assess(self, summary: Summary, start: int | None = None) -> tuple[Assessment, Trend]:
        """Assess a window. A time window's `start` chooses its seasonal baseline."""
        return self.assess_many([summary], [start])[0]

    def trace(self, summaries: Sequence[Summary]) -> list[Trace]:
        """Return each window's trace. It follows from that window's summary alone, and holds NaN
        for what could not be measured."""
        if self._faults is None or not summaries:
            return [np.empty((0, 0))] * len(summaries)
        windows = SummaryStack.of(summaries).discounted()
        return list(measure_traces(self._context.encoder, windows, self._faults.usual.exact))

    def assess_many(
        self,
        summaries: Sequence[Summary],
        starts: Sequence[int | None],
        earlier: Sequence[Sequence[Trace]] | None = None,
        traces: Sequence[Trace | None] | None = None,
    ) -> list[tuple[Assessment, Trend]]:
        """Return what `assess` would for each window, in less time.

        `earlier` holds, for each window, the traces of up to `HISTORY` judged windows before it,
        the oldest first. `traces` are the windows' own, if the caller has them already.
        """
        for summary in summaries:
            if summary.reference != self._hash:
                raise ValueError(f"the summary is of another reference: {summary.reference}")
        thin = [at for at, summary in enumerate(summaries) if summary.effective_rows < MIN_ROWS]
        judged = [at for at, summary in enumerate(summaries) if summary.effective_rows >= MIN_ROWS]
        found: dict[int, tuple[Assessment, Trend]] = {}
        for places in (thin, judged):
            for first in range(0, len(places), self.stack_size):
                some = places[first : first + self.stack_size]
                windows = SummaryStack.of([summaries[at] for at in some])
                if places is thin:
                    assessed = self._assess_thin(windows)
                else:
                    before = [earlier[at] if earlier else () for at in some]
                    own = [traces[at] for at in some] if traces else self.trace(windows.summaries)
                    assessed = self._assess_judged(
                        windows, [starts[at] for at in some], before, np.array(own)
                    )
                found.update(zip(some, assessed, strict=True))
        return [found[at] for at in range(len(summaries))]

    def _assess_thin(self, windows: SummaryStack) -> list[tuple[Assessment, Trend]]:
        metrics, found = self._measurer.metrics(windows), []
        for at, summary in enumerate(windows.summaries):
            error = float(summary.whole.errors[0] / summary.rows) if summary.rows else None
            told = Explanation(ReconstructionError(error))
            parts = self._effects.split(summary.whole.counts, metrics.outcomes[at].target)
            found.append((self._assemble(metrics, at, summary, told, parts), NO_TREND))
        return found

    def _assess_judged(
        self,
        windows: SummaryStack,
        starts: list[int | None],
        earlier: list[Sequence[Trace]],
        traces: Floats,
    ) -> list[tuple[Assessment, Trend]]:
        task, every = self._context.encoder.task, self._context.monitor.window.every
        spans = [None if at is None or every is None else (at, at + every) for at in starts]
        metrics, statistics = (
            self._measurer.metrics(windows),
            self._measurer.statistics(windows.discounted()),
        )
        faults = self._faults.decide(traces, earlier) if self._faults else None
        decisions = decide(self._whole, self._segments, statistics, spans, faults)
        found = []
        for at, summary in enumerate(windows.summaries):
            parts = self._effects.split(summary.whole.counts, metrics.outcomes[at].target)
            told = self._explainer.explain(decisions, at, summary, self._effects.sizes(parts))
            assessment = self._limits.apply(
                self._assemble(metrics, at, summary, told, parts, decisions)
            )
            if assessment.status == "drift":
                magnitude = self._context.calibration.magnitude
                severity = grade(assessment, task, self._usual, magnitude)
                assessment = replace(assessment, severity=severity)
                findings = grade_findings(assessment, task, self._usual, magnitude)
                assessment = replace(assessment, findings=findings)
                assessment = self._distributions.add_to_segments(assessment, summary)
            found.append(assessment)
        return list(zip(found, self._trends(metrics, statistics, decisions), strict=True))

    def _assemble(
        self,
        metrics: WindowMetrics,
        at: int,
        summary: Summary,
        told: Explanation,
        parts: Floats | None,
        decisions: Decisions | None = None,
    ) -> Assessment:
        """`parts` are the features' effects. A window too thin to judge has no `decisions`."""
        outcome, strength, rows = metrics.outcomes[at], None, None
        if decisions is not None:
            strength = float(max(decisions.features[at], decisions.outputs[at]))
            if decisions.features[at] > 1:
                rows = Rows(summary.sample.bins, summary.sample.target, summary.sample.weights)
        counts = summary.whole.counts
        assessment = Assessment(
            status="insufficient_data" if strength is None else "drift" if strength > 1 else "ok",
            strength=strength,
            reconstruction_error=told.error,
            features=self._features(metrics, at, summary, told, parts, decisions),
            score=outcome.score,
            prediction=outcome.prediction,
            label=outcome.label,
            classes=dict(outcome.classes),
            shift=self._meter.estimate(
                metrics.shifts[at], counts, outcome.target, rows, told.suspects
            ),
            performance=outcome.performance,
            segments=told.segments,
            findings=told.findings,
            blind_spots=list(metrics.blind_spots[at].values()),
        )
        if decisions is not None:
            blind, drift = metrics.blind_spots[at], bool(decisions.features[at] > 1)
            assessment = self._model.judge(assessment, summary, outcome, blind, drift)
        assessment = self._model.add_margins(assessment, outcome, summary.effective_rows)
        return self._effects.describe(assessment, counts, outcome.target, parts)

    def _features(
        self,
        metrics: WindowMetrics,
        window: int,
        summary: Summary,
        told: Explanation,
        parts: Floats | None,
        decisions: Decisions | None,
    ) -> dict[str, Feature]:
        values, counts = nullable(metrics.features[window]), summary.whole.counts
        histograms = self._distributions.histograms(counts)
        beyond = self._distributions.beyond(counts, summary.parts["sums"])
        shares = [None] * len(values) if told.error_shares is None else told.error_shares.tolist()
        suspects = set(told.suspects)
        strengths = decisions.by_feature[window].tolist() if decisions else [None] * len(values)
        effects = [None] * len(values) if parts is None else parts.tolist()
        return {
            name: Feature.of(
                [
                    *values[at],
                    at in suspects,
                    shares[at],
                    histograms[at],
                    strengths[at],
                    effects[at],
                    beyond.get(at),
                ]
            )
            for at, name in enumerate(self._context.encoder.schema.names)
        }

    def _trends(
        self, metrics: WindowMetrics, statistics: Statistics, decisions: Decisions
    ) -> list[Trend]:
        context, null = self._context, self._whole.limits.null
        if null.overdispersion and context.calibration is not context.baseline.calibration:
            # The baseline's trends are of windows of another size, which vary differently.
            return [NO_TREND] * len(metrics.features)
        tests, rows = decisions.whole.means, statistics.whole.means.rows
        numeric = context.encoder.schema.select("numeric")
        means = metrics.features[:, numeric, FEATURE_METRICS.index(mean)]
        return list(self._whole.tests.trends(null, tests.values - tests.expected, rows, means))
