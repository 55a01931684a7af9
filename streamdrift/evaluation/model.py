"""The model's part of an assessment: its tests, the margins of its estimates, and its segments."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from streamdrift.baseline.model import Bands, stack
from streamdrift.detectors.base import Context
from streamdrift.detectors.model import KINDS, PERFORMANCE, Circumstances, ModelTests
from streamdrift.detectors.suite import model_rate
from streamdrift.evaluation.explain import in_segment
from streamdrift.records.measures import Assessment, Finding, Segment
from streamdrift.records.outputs import Role
from streamdrift.sketches import Summary
from streamdrift.sketches.segments import POOLED_NEW, SegmentKey, judged_as
from streamdrift.tasks.base import Outcome

_MAX_MODEL_FINDINGS = 4  # They come on top of the features', so that neither hides the other.
_CLEAR = 1.5  # The strength from which a finding is no chance, and fires an alert at once.


class ModelEvaluator:
    def __init__(self, context: Context) -> None:
        """It adds nothing under a baseline without the model's bands, as release 0.1.0 wrote."""
        self._context, self._whole = context, None
        self._segments: dict[SegmentKey, ModelTests] = {}
        if (model := context.baseline.model) is None:
            return
        self._whole = ModelTests(context, model.whole, model_rate(context))
        own: list[tuple[SegmentKey, Bands | None]] = list(enumerate(model.segments))
        for key, bands in [*own, (POOLED_NEW, model.whole)]:
            if bands is not None and model.segments:
                self._segments[key] = ModelTests(context, bands, model_rate(context, key))

    def add_margins(self, assessment: Assessment, outcome: Outcome, rows: float) -> Assessment:
        if self._whole is None or not rows:
            return assessment
        target, metrics = self._whole.performance.margins(outcome, rows)
        return replace(
            assessment,
            shift=replace(assessment.shift, target_margin=target),
            performance=replace(assessment.performance, margin=metrics),
        )

    def judge(
        self,
        assessment: Assessment,
        summary: Summary,
        outcome: Outcome,
        blind: Collection[Role],
        features_drift: bool,
    ) -> Assessment:
        """Add the model's tests to the assessment of a window that has enough rows."""
        if self._whole is None:
            return assessment
        tested = summary.discounted()
        has_new = any(isinstance(key, str) for key in summary.outputs)
        shift = assessment.shift.magnitude if features_drift else None
        strength, whole = self._whole.run(outcome, tested.parts, Circumstances(shift, has_new))
        segments, own = dict(assessment.segments), []
        for key, name, measured in self._measure_segments(summary, blind):
            segments[name], strongest, found = self._judge_segment(
                key, segments[name], tested, measured, blind, shift
            )
            strength = max(strength, strongest)
            own += [replace(each, segment=name) for each in found]
        findings = self._merge(assessment.findings, whole, own, segments)
        strength = max(strength, assessment.strength or 0)
        status = "drift" if strength > 1 else assessment.status
        return replace(
            assessment, status=status, strength=strength, segments=segments, findings=findings
        )

    def _measure_segments(
        self, summary: Summary, blind: Collection[Role]
    ) -> list[tuple[SegmentKey, str, Outcome]]:
        encoder, parts = self._context.encoder, list(summary.outputs.values())
        if encoder.segmentation is None or not parts:
            return []
        outcomes = encoder.task.measure(
            self._context.monitor.input, stack(parts), [blind] * len(parts)
        )
        names = map(encoder.segmentation.name, summary.outputs)
        return list(zip(summary.outputs, names, outcomes, strict=True))

    def _judge_segment(
        self,
        key: SegmentKey,
        segment: Segment,
        summary: Summary,
        outcome: Outcome,
        blind: Collection[Role],
        shift: float | None,
    ) -> tuple[Segment, float, list[Finding]]:
        """Return a segment with its outputs, its strongest test of the model, and its findings."""
        parts, tests = summary.outputs[key], self._segments[judged_as(key)]
        missing = tests.missing(outcome, parts)
        if missing:  # The rows that still carry an output are seldom a fair sample.
            task, source = self._context.encoder.task, self._context.monitor.input
            (rest,) = task.measure(source, stack([parts]), [{*blind, *missing}])
            outcome = outcome._replace(performance=rest.performance, target=rest.target)
        # A segment whose own features drift may have moved far more than the whole has.
        given = Circumstances(1.0 if segment.status == "drift" else shift, segment.new)
        strength, found = tests.run(outcome, parts, given)
        if gone := [each for role, each in missing.items() if role not in blind]:
            found = gone[:1] + [each for each in found if each.kind == PERFORMANCE]
        strength = max([strength, *(each.strength or 0 for each in found)])
        usual, target = tests.usual_target, outcome.target
        margin = tests.performance.margins(outcome, segment.rows)[1]
        segment = replace(
            segment,
            status="drift" if found else segment.status,
            strength=max(strength, segment.strength or 0) or None,
            score=outcome.score,
            prediction=outcome.prediction,
            label=outcome.label,
            directional_effect=None if usual is None or target is None else target - usual,
            performance=replace(outcome.performance, margin=margin),
        )
        return segment, strength, found

    def _merge(
        self,
        earlier: list[Finding],
        whole: list[Finding],
        own: list[Finding],
        segments: dict[str, Segment],
    ) -> list[Finding]:
        """Put the model's findings after the clear ones of features, which may be their cause.

        What happened to the whole and to most segments is said of the whole. Otherwise it is said
        of the segments where it happened, and a segment that the reference lacks is always named.
        """
        scanned = [each for each in earlier if each.kind in KINDS]
        whole = [each for each in whole if _subject(each) not in map(_subject, scanned)]
        judged = sum(each.status != "insufficient_data" for each in segments.values())
        known = Counter(_subject(each) for each in own if not segments[each.segment or ""].new)
        general = {
            _subject(each) for each in (*scanned, *whole) if 2 * known[_subject(each)] > judged
        }
        own = [each for each in own if _subject(each) not in general]
        own.sort(key=lambda each: (each.kind == PERFORMANCE, -(each.strength or 0)))
        local = set(map(_subject, own))
        earlier = [each for each in earlier if each not in scanned or _subject(each) not in local]
        by = self._context.monitor.input.segment_by
        added = [
            *(replace(each, message=in_segment(by, each.segment, each.message)) for each in own),
            *(each for each in whole if _subject(each) not in local),
        ][:_MAX_MODEL_FINDINGS]
        doubtful = all(each.kind not in KINDS and (each.strength or 0) < _CLEAR for each in earlier)
        clear = any((each.strength or 0) >= _CLEAR for each in added)
        return added + earlier if clear and doubtful else earlier + added


def _subject(finding: Finding) -> bool:
    """Tell findings on performance from those on the outputs, of which one is enough."""
    return finding.kind == PERFORMANCE
