"""Step three of an assessment: one window's failed tests become a few ranked findings in words.

One change in the data usually fails several tests. So a feature's own failed tests give a single
finding, which describes the simplest change. Detectors then explain in turn, and each omits the
failures that an earlier finding accounts for.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from streamdrift.detectors.base import CandidateFinding, Evidence, failed
from streamdrift.detectors.fault_findings import FaultExplainer, Findings, put_first
from streamdrift.detectors.faults import FaultTests
from streamdrift.detectors.marginal_findings import marginal_finding
from streamdrift.detectors.nonlinear import pair_table
from streamdrift.detectors.outputs import Outputs
from streamdrift.detectors.reconstruction import Reconstruction, error_band, error_shares
from streamdrift.detectors.suite import DetectorSuite
from streamdrift.detectors.three_sigma import ErrorBand
from streamdrift.evaluation.decide import Decisions
from streamdrift.evaluation.slices import SliceFinder
from streamdrift.records.batch import Floats
from streamdrift.records.measures import Finding, ReconstructionError, Segment
from streamdrift.sketches import Summary
from streamdrift.sketches.segments import POOLED, POOLED_NEW, SegmentKey, judged_as

MAX_FINDINGS = 8
"""Beside those of pipeline faults and sudden changes, which come first."""

_MAX_IN_A_SEGMENT = 2


@dataclass
class Explanation:
    error: ReconstructionError
    segments: dict[str, Segment] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    suspects: list[int] = field(default_factory=list)
    """The features at fault in the window as a whole, the strongest first."""
    error_shares: Floats | None = None


class Explainer:
    def __init__(
        self,
        whole: DetectorSuite,
        segments: Mapping[SegmentKey, DetectorSuite],
        faults: FaultTests | None,
    ) -> None:
        self._faults = faults and FaultExplainer(whole.context, faults)
        self._whole, self._segments, self._context = whole, segments, whole.context
        self._slices = SliceFinder(whole.context)
        self._three_sigma = ErrorBand.name in whole.detectors

    def explain(
        self, decisions: Decisions, window: int, summary: Summary, effects: Floats
    ) -> Explanation:
        """`effects` holds the size of each feature's effect on the target, which ranks findings."""
        name = ErrorBand.name if self._three_sigma else Reconstruction.name
        told = Explanation(error_band(self._whole.select(decisions.whole, name, window)))
        candidates, outputs, faults, beyond = [], [], Findings(), Findings()
        if self._faults and decisions.faults and decisions.features[window] > 1:
            faults, beyond = self._faults.explain(decisions.faults.select(window), summary, effects)
        if max(decisions.whole.strength[window], decisions.outputs[window]) > 1:
            evidence = self._whole.evidence(decisions.whole, window, summary.discounted())
            evidence.faults = faults
            if decisions.whole.strength[window] > 1:
                candidates = _candidates(self._whole, evidence, MAX_FINDINGS, effects)
                moved = failed(evidence.moved)
                told.suspects = moved if self._three_sigma else sorted(moved)
            if told.error.alert:
                rose = evidence.results[name].values[0] > evidence.results[name].expected[0]
                told.error_shares = error_shares(evidence, rose)
            if decisions.outputs[window] > 1:
                outputs = self._output_findings(evidence)

        for at, each in enumerate(candidates):
            if each.kind == "linear" and self._faults and decisions.faults:
                candidates[at] = self._faults.reblame(decisions.faults.select(window), each)
        candidates += [each for each in beyond if each.features[0] not in told.suspects]
        errors = [each for each in candidates if each.kind == "reconstruction"]
        candidates = [each for each in candidates if each.kind != "reconstruction"]
        candidates += self._explain_segments(
            told, decisions, window, summary, candidates + faults, effects
        )
        candidates.sort(key=lambda each: (-_effect(each, effects), -each.strength))
        faults, candidates = put_first(faults, candidates)
        named = [at for each in faults + candidates if each.segment is None for at in each.features]
        told.suspects = list(dict.fromkeys(named + told.suspects))
        gaps = {
            (each.features[0], each.segment)
            for each in faults + candidates
            if each.kind == "missing"
        }
        # The reconstruction error says least about the cause, so it comes last.
        shown = faults + candidates[: MAX_FINDINGS - len(errors)] + errors
        findings = [self._finding(each, gaps, summary) for each in shown]
        # A fault in a feature may be what has the model's output stuck, and so comes before it.
        findings[len(faults) : len(faults)] = outputs
        told.findings = findings[: len(faults) + MAX_FINDINGS]
        return told

    def _output_findings(self, evidence: Evidence) -> list[Finding]:
        found = evidence.detectors[Outputs.name].explain(evidence.results[Outputs.name], evidence)
        source = self._context.monitor.input
        return [
            Finding(kind, [getattr(source, kind)], message, strength=float(strength))
            for strength, kind, _, message, *_ in found
        ]

    def _explain_segments(
        self,
        told: Explanation,
        decisions: Decisions,
        window: int,
        summary: Summary,
        whole: list[CandidateFinding],
        effects: Floats,
    ) -> list[CandidateFinding]:
        """Fill in the segments' statuses, and return what they say that the whole does not."""
        found: list[CandidateFinding] = []
        judged, segmentation = 0, self._context.encoder.segmentation
        if segmentation is None:
            return found
        for segment, sketch in summary.segments.items():
            name, suite = segmentation.name(segment), self._segments[judged_as(segment)]
            is_new = isinstance(segment, str)
            windows, results = decisions.segments.get(segment, ([], None))
            if results is None or window not in windows:
                told.segments[name] = Segment(sketch.rows, "insufficient_data", is_new)
                continue
            judged, at = judged + 1, windows.index(window)
            strength = float(results.strength[at])
            told.segments[name] = Segment(
                sketch.rows, "drift" if strength > 1 else "ok", is_new, strength=strength
            )
            if strength > 1:
                evidence = suite.evidence(results, at, summary.discounted(), segment)
                own = _candidates(suite, evidence, _MAX_IN_A_SEGMENT, effects)
                found += [each._replace(segment=name) for each in own[:_MAX_IN_A_SEGMENT]]
        # What happened to the whole and to most segments needs saying only once.
        subjects = [each.features for each in found]
        general = {each.features for each in whole if 2 * subjects.count(each.features) > judged}
        return [each for each in found if each.features not in general]

    def _finding(
        self, found: CandidateFinding, gaps: set[tuple[int, str | None]], summary: Summary
    ) -> Finding:
        """`gaps` holds each feature whose missing rate changed, with the segment where it did."""
        strength, kind, features, message, segment, examples = found
        confounded = (
            any({(at, segment), (at, None)} & gaps for at in features) and kind != "missing"
        )
        if kind == "reconstruction":
            confounded = bool(gaps)
        table = None
        if segment is not None:
            message = in_segment(self._context.monitor.input.segment_by, segment, message)
        elif kind in ("correlation", "nonlinear"):
            table = pair_table(self._context, summary.sample, *features)
        names = [self._context.encoder.schema.names[at] for at in features]
        finding = Finding(
            kind, names, message, segment, confounded, table, float(strength), examples=[*examples]
        )
        return self._slices.name(finding, features, summary.sample)


def in_segment(segment_by: str | None, segment: str | None, message: str) -> str:
    pools: dict[str | None, str] = {POOLED: "another value", POOLED_NEW: "another new value"}
    return f"where {segment_by} is {pools.get(segment, repr(segment))}, {message}"


def _effect(finding: CandidateFinding, effects: Floats) -> float:
    """A change in how features relate has no effect of its own."""
    return float(effects[finding.features[0]]) if len(finding.features) == 1 else 0.0


def _candidates(
    suite: DetectorSuite, evidence: Evidence, limit: int, effects: Floats
) -> list[CandidateFinding]:
    """Return the features' findings, the strongest first. At most `limit` are marginal ones."""
    moved = sorted(failed(evidence.moved), key=lambda at: -effects[at])
    evidence.findings += [marginal_finding(evidence, at) for at in moved[:limit]]
    for name, detector in suite.detectors.items():
        if name != Outputs.name and np.any(evidence.results[name].strength > 1):
            evidence.findings += list(detector.explain(evidence.results[name], evidence))
    return sorted(evidence.findings, key=lambda each: (-each.strength, each.kind != "missing"))
