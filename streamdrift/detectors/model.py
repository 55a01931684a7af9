"""Tests of the model in one population: the windows as a whole, or one segment of them.

They ask whether an output has gone missing, whether the score still follows the features, whether
the prediction has moved by itself, and whether the labels bear out the estimated performance. One
fault fails several, so a population gets one finding on its outputs and one on its performance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.model import Bands, Statistics, statistics_of
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.detectors.bands import limit
from streamdrift.detectors.base import Context
from streamdrift.detectors.performance import PerformanceTest
from streamdrift.encoder.surrogate import MAX_RESIDUAL, ResidualSums
from streamdrift.records.measures import Finding, Severity
from streamdrift.records.outputs import ABSENT, ROLES, Role
from streamdrift.sketches.summary import Parts
from streamdrift.tasks.base import Outcome
from streamdrift.wording import percent_change

GIVEN_FEATURES, PERFORMANCE = "score_given_features", "performance"
KINDS = ("score", "prediction", GIVEN_FEATURES, PERFORMANCE)
"""Those of findings about the model, and not about its features."""

_OUTPUT_TESTS = 7  # One-sided: two missing rates, the bias and the prediction both ways, and so on.
_CRITICAL_MISFIT = 0.5  # Half of the target's variance no longer comes from the features.
_GONE = 0.25  # The least rise in a missing rate. Records that are bad now and then stay below it.
_CONSTANT = 1e-12  # A variance this much smaller than the usual one is rounding error.

# The change in an output that is no finding: in its deviations, or as a share of its variance.
_CALM = 0.1
_RETRAINED = 0.25  # A model whose scores correlate by 0.9 with the old ones has a misfit of 0.2.
_SHIFTED = 0.5  # The surrogate's own error is at most half of its scale, wherever the rows go.


class Circumstances(NamedTuple):
    """What may change a population's outputs without any fault in the model."""

    shift: float | None
    """The magnitude of the features' drift. None while they are calm."""
    new: bool
    """It has rows of a segment that the reference lacks, which another model may have scored."""

    @property
    def tolerance(self) -> float:
        return min((_RETRAINED if self.new else _CALM) + (self.shift or 0), _SHIFTED)


class ModelTests:
    def __init__(self, context: Context, bands: Bands, rate: float) -> None:
        """`rate` is the share of calm windows that all the tests together may flag."""
        self._source, self._task = context.monitor.input, context.encoder.task
        self._bands, self._rate = bands.by_name, rate / 2 / _OUTPUT_TESTS
        self._resized = context.calibration is not context.baseline.calibration
        self.performance = PerformanceTest(bands, rate / 2, self._resized)
        # The output that the expected target comes from.
        self._role: Role = "prediction" if self._task.name == "regression" else "score"
        self._variance = 0.0
        if context.baseline.sample_target is not None:
            target = context.baseline.sample_target
            target = target[np.isfinite(target)]
            # Where most rows share one value, a few rows may all have it by chance.
            if 2 * np.unique(target, return_counts=True)[1].max(initial=0) < len(target):
                self._variance = float(target.var(dtype=np.float64))

    @property
    def usual_target(self) -> float | None:
        return band.centre if (band := self._bands.get("target")) else None

    def run(
        self, outcome: Outcome, parts: Parts, given: Circumstances
    ) -> tuple[float, list[Finding]]:
        """Return the strongest test's strength, and the findings."""
        known = statistics_of(outcome, parts)
        outputs = [
            *(self._stuck(parts) if given.new and "bias" in known else ()),
            *self._given_features(known, parts, given),
            *self._prediction(known, given),
        ]
        labelled = int(parts["outputs"][ROLES.index("label"), :ABSENT].sum())
        shortfalls = self.performance.check(outcome, labelled)
        found = [each for each in outputs if (each.strength or 0) > 1][:1]
        worst = max(shortfalls, key=lambda each: each.strength, default=None)
        if worst and worst.strength > 1:
            message, severity = worst.message, _severity(worst.critical)
            found.append(self._finding(PERFORMANCE, "label", message, worst.strength, severity))
        return max([0.0, *(each.strength or 0 for each in (*outputs, *shortfalls))]), found

    def missing(self, outcome: Outcome, parts: Parts) -> dict[Role, Finding]:
        """Return a finding for each output that far fewer of a segment's rows carry than usual."""
        known, found = statistics_of(outcome, parts), {}
        for role in ROLES:
            if (strength := self._rise(known, f"missing.{role}", _GONE)) > 1:
                lack = f"is missing or invalid in {known[f'missing.{role}'].value:.0%} of rows"
                found[role] = self._output_finding(role, role, lack, strength, "critical")
        return found

    def _stuck(self, parts: Parts) -> Iterator[Finding]:
        sums = ResidualSums(*parts["residuals"].tolist())
        variance = sums.target_squares / sums.rows - (sums.target / sums.rows) ** 2
        if self._variance and variance < _CONSTANT * self._variance and sums.rows >= MIN_ROWS:
            # Each row repeats the first with a chance of under a half.
            strength = float(np.sqrt((sums.rows - 1) * np.log(2) / -np.log(self._rate)))
            yield self._output_finding(self._role, self._role, "is stuck", strength, "critical")

    def _given_features(
        self, known: Statistics, parts: Parts, given: Circumstances
    ) -> Iterator[Finding]:
        if not getattr(self._source, self._role) or not {"bias", "misfit"} <= known.keys():
            return
        floor = given.tolerance
        bias = max(self._rise(known, "bias", floor, MAX_RESIDUAL, sign) for sign in (1, -1))
        misfit = self._rise(known, "misfit", floor, MAX_RESIDUAL**2)
        how, critical = "", False
        if max(bias, misfit) > 1:
            sums, words = ResidualSums(*parts["residuals"].tolist()), self._task.format_effect
            now, usual = known["distance"].value, self._bands["distance"].centre
            if bias >= misfit:
                side = "above" if sums.signed > 0 else "below"
                how = f"on average it is {words(abs(sums.signed / sums.rows))[1:]} {side}"
                how += " what they imply"
            else:
                how = f"its distance from what they imply averages {words(now)[1:]},"
                how += f" where {words(usual)[1:]} is usual"
            critical = known["misfit"].value - self._bands["misfit"].centre >= _CRITICAL_MISFIT
        what = f"no longer follows the features: {how}"
        strength = max(bias, misfit)
        yield self._output_finding(GIVEN_FEATURES, self._role, what, strength, _severity(critical))

    def _prediction(self, known: Statistics, given: Circumstances) -> Iterator[Finding]:
        """Test a classifier's prediction, which is expected to move when the features do."""
        if given.shift is not None or self._role != "score" or not self._source.prediction:
            return
        for name, signs, what in (
            ("estimated.accuracy", [-1], "agrees less with the score: estimated accuracy"),
            ("prediction", [1, -1], "has moved while the features have not: positive in"),
        ):
            if name in known and (band := self._bands.get(name)):
                floor = given.tolerance * np.sqrt(band.centre * (1 - band.centre))
                strength = max(self._rise(known, name, floor, 1, sign) for sign in signs)
                what = f"{what} {percent_change(band.centre, known[name].value)}"
                yield self._output_finding("prediction", "prediction", what, strength, "warning")

    def _rise(
        self, known: Statistics, name: str, floor: float, largest: float = 1, sign: int = 1
    ) -> float:
        """Return a mean's rise, or its fall, as a multiple of the limit. `largest` bounds a row."""
        if name not in known or (band := self._bands.get(name)) is None:
            return 0.0
        value, rows = known[name]
        room = band.centre if sign > 0 else 1 - band.centre
        if name == "bias":  # It has no bound, but a window's is about as large as a row's at most.
            room = np.sqrt(self._bands["misfit"].centre)
        step = largest / rows
        allowed = limit(band, rows, self._rate, self._resized, floor=floor, step=step, room=room)
        return float(max(sign * (value - band.centre), 0) / allowed)

    def _output_finding(
        self, kind: str, role: Role, what: str, strength: float, severity: Severity
    ) -> Finding:
        message = f"the {role} {self._field(role)!r} {what}"
        return self._finding(kind, role, message, strength, severity)

    def _finding(
        self, kind: str, role: Role, message: str, strength: float, severity: Severity
    ) -> Finding:
        return Finding(kind, [self._field(role)], message, strength=strength, severity=severity)

    def _field(self, role: Role) -> str:
        name = getattr(self._source, role)
        return name if isinstance(name, str) else role  # A score may be a field for each class.


def _severity(critical: bool) -> Severity:
    return "critical" if critical else "warning"
