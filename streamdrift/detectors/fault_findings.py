"""Pipeline faults and sudden changes in words: a finding for each, on the feature that broke."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.traces import Statistic, Trace, share
from streamdrift.detectors.base import CandidateFinding, Context, failed
from streamdrift.detectors.blame import Blame, Culprit
from streamdrift.detectors.faults import FaultResults, FaultTests
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches import Summary
from streamdrift.sketches.bins import MISSING
from streamdrift.sketches.categories import FIRST_CATEGORY
from streamdrift.wording import change, figures, listing, percent, percent_change

MAX_FAULTS = 8

PATTERN_KINDS = ("frozen", "zeros", "precision")
"""Faults that replace values, and so account for any change in a feature's distribution."""

_PAIR_KINDS = ("correlation", "nonlinear")
_GRADUAL = [Statistic.MEAN, Statistic.SPREAD]  # These may leave their range without any fault.
_GRIDS = [Statistic.COARSE, Statistic.FINE]
_OTHERS = [
    *(Statistic.MEAN, Statistic.LOW, Statistic.HIGH, Statistic.SPREAD, *_GRIDS),
    *(Statistic.SMOOTHNESS, Statistic.NEW, Statistic.MISSING),
]
_LAG = 2  # A test near its limit may fail so many windows later than the fault's others.
_VISIBLE = 0.05  # In deviations. A culprit's own residual may have moved less than the others'.
_ALL = 0.995  # A share that is told as all the rows.
_NONE = 0.001


Findings = list[CandidateFinding]


class Fault(NamedTuple):
    age: int
    """How many windows ago it began, as far as the history shows."""
    finding: CandidateFinding


class FaultExplainer:
    def __init__(self, context: Context, tests: FaultTests) -> None:
        self._context, self._tests = context, tests
        self._blame = Blame(context.encoder, tests)
        assert context.encoder.probes is not None
        self._deviations = context.encoder.probes.deviation

    def explain(
        self, window: FaultResults, summary: Summary, effects: Floats
    ) -> tuple[Findings, Findings]:
        """Return the faults, and the features that are merely out of the reference's range.

        The newest fault comes first, so that an old one cannot hide it. Those of one age go by
        `effects`, the size of each feature's effect on the target.
        """
        if window.by_feature.max() <= 1:
            return [], []
        ages, faults = self._ages(window), []
        broken = np.zeros(window.values.shape[1], bool)
        for feature in sorted(failed(window.own), key=lambda at: -effects[at]):
            own = list(_Feature(self._context, window, summary, feature).faults(ages[:, feature]))
            broken[feature] = any(each.finding.kind != "missing" for each in own)
            faults += own
        culprits = self._blame.culprits(window, broken)
        faults += [Fault(each.age, self._relation(each, window.values)) for each in culprits]
        faults.sort(key=lambda each: each.age)
        return self._abridge([each.finding for each in faults]), list(self._out_of_range(window))

    def reblame(self, window: FaultResults, finding: CandidateFinding) -> CandidateFinding:
        """Correct a `linear` finding, whose normal scores may name a bystander to a large shift.

        A residual that is far from the reference's is no finding by itself, since relations age.
        """
        culprit = self._blame.since_the_reference(window.values, finding.features[0])
        if culprit is None:
            return finding
        feature, *other = culprit.features
        size, side = self._residual(culprit, window.values, ("above", "below"))
        message = f"{self._names(feature)} is {size} {side} its usual for {self._given(feature)}"
        message += f", unless {self._names(*other)} is at fault" if other else ""
        return finding._replace(features=culprit.features, message=message)

    def _abridge(self, faults: Findings) -> Findings:
        """Tell the later faults of each kind as one, so that every feature is still named."""
        shown, rest = faults[:MAX_FAULTS], faults[MAX_FAULTS:]
        for kind in dict.fromkeys(each.kind for each in rest):
            first, *others = (each for each in rest if each.kind == kind)
            features = tuple(at for each in others for at in each.features)
            more = f", and likewise {self._names(*features)}" if others else ""
            shown.append(
                first._replace(features=first.features + features, message=first.message + more)
            )
        return shown

    def _out_of_range(self, window: FaultResults) -> Iterator[CandidateFinding]:
        """Yield findings for the numbers that lie or vary far outside the reference's windows."""
        strengths, usual = window.ranges[Statistic.MEAN], self._tests.usual
        for feature in failed(strengths):
            above = (window.values - usual.centre)[Statistic.MEAN, feature] > 0
            means = (
                each[Statistic.RAW_MEAN, feature]
                for each in (window.values, usual.lowest, usual.highest)
            )
            mean, low, high = figures(*means)
            message = f"{self._names(feature)} is {'above' if above else 'below'} its reference "
            message += f"range: mean {mean}, where its windows had {low} to {high}"
            yield CandidateFinding(strengths[feature], "location", (feature,), message)
        for feature in failed(window.ranges[Statistic.SPREAD] * (strengths <= 1)):
            message = f"{self._names(feature)} varies less than in any window of the reference"
            yield CandidateFinding(
                window.ranges[Statistic.SPREAD, feature], "spread", (feature,), message
            )

    def _ages(self, window: FaultResults) -> Ints:
        """A statistic that is out of range without a step has been so for as long as it shows."""
        outside = self._tests.outside(window.earlier[::-1]) > 1
        lasted = (outside | np.isnan(window.earlier[::-1])).cumprod(axis=0).astype(bool) & outside
        return np.where(window.steps > 1, window.ages, lasted.sum(axis=0))

    def _relation(self, culprit: Culprit, now: Trace) -> CandidateFinding:
        feature, before = culprit.features[0], culprit.before
        name, given = self._names(*culprit.features), self._given(feature)
        moved = abs(now - before)[Statistic.RESIDUAL, feature]
        if len(culprit.features) > 1:
            message = f"{name} no longer agree with each other"
        elif culprit.statistic == Statistic.RESIDUAL and moved >= _VISIBLE:
            size, direction = self._residual(culprit, now, ("up", "down"))
            means = change(before[Statistic.RAW_MEAN, feature], now[Statistic.RAW_MEAN, feature])
            message = f"{name} stepped {direction} by {size} relative to {given}: mean {means}"
        else:
            was, fit = before[Statistic.FIT, feature], now[Statistic.FIT, feature]
            message = f"{name} no longer follows {given}"
            message += f": correlation {was:.2f} → {fit:.2f}" if fit < was - 0.05 else ""
        return CandidateFinding(culprit.strength, "relation", culprit.features, message)

    def _residual(self, culprit: Culprit, now: Trace, words: tuple[str, str]) -> tuple[str, str]:
        """Return how far a number's residual has moved, in its units, and in which way."""
        feature = culprit.features[0]
        moved = (now - culprit.before)[Statistic.RESIDUAL, feature]
        unit = self._deviations[self._context.encoder.schema.slot(feature)]
        return figures(abs(moved) * unit)[0], words[int(moved < 0)]

    def _given(self, feature: int) -> str:
        return self._names(*np.flatnonzero(self._blame.predictors[feature])) or "the other features"

    def _names(self, *features: int) -> str:
        return listing([self._context.encoder.schema.names[at] for at in features])


def put_first(faults: Findings, others: Findings) -> tuple[Findings, Findings]:
    """Return the faults, and those of a window's other findings that they do not account for.

    Where both tell of the same thing, the other finding has more to say and takes the fault's
    place.
    """

    def subject(each: CandidateFinding) -> tuple[str, frozenset[int], str | None]:
        return (
            "relation" if each.kind in _PAIR_KINDS else each.kind,
            frozenset(each.features),
            each.segment,
        )

    twins = {subject(each): each for each in reversed(others)}
    first = [
        twins.get(subject(each), each)._replace(
            strength=max(each.strength, twins.get(subject(each), each).strength)
        )
        for each in faults
    ]
    told = set(map(subject, faults))
    replaced = {at for each in faults if each.kind in PATTERN_KINDS for at in each.features}
    moved = replaced | {at for each in faults if each.kind == "step" for at in each.features}

    def adds(each: CandidateFinding) -> bool:
        covering = moved if each.kind in _PAIR_KINDS else () if each.kind == "missing" else replaced
        return subject(each) not in told and not any(at in covering for at in each.features)

    return first, list(filter(adds, others))


class _Feature:
    """One feature's own failed tests in one window."""

    def __init__(self, context: Context, window: FaultResults, summary: Summary, at: int) -> None:
        self._context, self._summary, self._at = context, summary, at
        schema, usual = context.encoder.schema, context.calibration.traces
        assert usual is not None and context.encoder.probes is not None
        self._name, self._slot, self._probes = (
            schema.names[at],
            schema.slot(at),
            context.encoder.probes,
        )
        self._numeric, self._earlier = schema.kinds[at] == "numeric", window.earlier[..., at]
        self._now, steps = window.values[:, at], window.steps[:, at]
        self._before = np.where(steps > 1, window.before[:, at], usual.centre[:, at])
        self._strengths = np.maximum(window.ranges[:, at], steps)
        self._strengths[_GRADUAL] = steps[_GRADUAL]
        self._lasting = window.ranges[:, at] > 1
        self._lasting[_GRADUAL] = False

    def faults(self, ages: Ints) -> Iterator[Fault]:
        """One fault fails many tests, so the plainest is told, and then only what began later.

        A step is told for a few windows only. What will outlast it is told from the start, since it
        would otherwise pass for a new fault.
        """
        oldest, kinds, lasts = np.inf, set[str](), False
        for statistic in self._plainest_first():
            strength, age = self._strengths[statistic], int(ages[statistic])
            outlasts = self._lasting[statistic] and not lasts
            if strength > 1 and (age < oldest or outlasts or statistic == Statistic.MISSING):
                kind, message = self._describe(statistic, age)
                if kind not in kinds:
                    yield Fault(
                        age,
                        CandidateFinding(strength, kind, (self._at,), f"{self._name} {message}"),
                    )
                oldest, lasts = min(oldest, age - _LAG), lasts or self._lasting[statistic]
                kinds.add(kind)

    def _plainest_first(self) -> list[Statistic]:
        strengths, now = self._strengths, self._now
        stuck = [Statistic.COMMONEST] if share(now[Statistic.COMMONEST]) >= _ALL else []
        rounded = [each for each in _GRIDS if now[each] > self._before[each]]
        repeated = [Statistic.ZEROS, Statistic.COMMONEST, Statistic.REPEATS]
        # Values from another column or in another unit may repeat more, but above all they moved.
        # Zeros move a mean by themselves.
        moved = (
            strengths[Statistic.ZEROS] <= 1
            and strengths[Statistic.MEAN] > strengths[rounded + repeated].max()
        )
        return [*stuck, *[Statistic.MEAN] * int(moved), *rounded, *repeated, *_OTHERS]

    def _describe(self, statistic: Statistic, age: int) -> tuple[str, str]:
        before, now = self._before[statistic], self._now[statistic]
        shares = percent_change(share(before), share(now))
        lasting = share(before) > _NONE  # Then the feature may have that finding already.
        match statistic:
            case Statistic.COMMONEST:
                rows = "" if share(now) >= _ALL else f" in {percent(share(now))} of rows"
                return "frozen", f"is stuck at {self._commonest()}{rows}"
            case Statistic.ZEROS:
                return "zeros", f"is 0 more often: {shares}"
            case Statistic.REPEATS:
                was, left = (f"{1 / share(each):.0f}" for each in (before, now))
                return (
                    "precision",
                    f"has fewer distinct values: in effect {left}, down from {was} or more",
                )
            case Statistic.FINE | Statistic.COARSE:
                step = self._probes.steps[statistic - Statistic.FINE, self._slot]
                rounded = f"rounded to multiples of {step:g}: {shares} of values"
                return (
                    ("precision", f"is {rounded}")
                    if now > before
                    else ("step", f"is no longer {rounded}")
                )
            case Statistic.SMOOTHNESS:
                shares = percent_change(before, now)
                return (
                    "relation",
                    f"no longer follows its own course, as if shuffled: {shares} of its variance",
                )
            case Statistic.MISSING:
                return "missing", f"is missing more often: {shares}"
            case Statistic.NEW:
                return (
                    "step" if lasting else "unseen",
                    f"has new or rare values more often: {shares}",
                )
            case Statistic.SPREAD:
                deviations = np.exp([before, now]) * self._probes.deviation[self._slot]
                how = "more" if now > before else "less"
                return "step", f"suddenly varies {how}: deviation {change(*deviations)}"
        return "step", self._step(statistic, age)

    def _step(self, statistic: Statistic, age: int) -> str:
        """Quote the plain means, unless wild values make them disagree with the clipped ones."""
        scaled = np.array([self._before[statistic], self._now[statistic]])
        values = scaled * self._probes.deviation[self._slot] + self._probes.centre[self._slot]
        means = self._earlier[: len(self._earlier) - age, Statistic.RAW_MEAN]
        means = np.array([means[np.isfinite(means)][-2:].mean(), self._now[Statistic.RAW_MEAN]])
        if statistic == Statistic.MEAN and np.diff(means) / np.diff(values) > 0.5:
            values = means
        part = {Statistic.LOW: "lowest fifth", Statistic.HIGH: "highest fifth"}.get(
            statistic, "mean"
        )
        was, now = figures(*values)
        return f"{'rose' if values[1] > values[0] else 'fell'}: {part} stepped from {was} to {now}"

    def _commonest(self) -> str:
        counts = self._summary.whole.counts[self._at, :MISSING]
        if not self._numeric:
            at = FIRST_CATEGORY + int(counts[FIRST_CATEGORY:].argmax())
            return repr(self._context.histograms.category(self._at, at))
        at = int(counts.argmax())
        value = self._summary.parts["sums"][self._slot, at] / counts[at]
        alone = share(self._now[Statistic.COMMONEST]) * counts.sum() > counts[at] - 0.5
        return f"{value:.7g}" if alone else f"about {figures(value)[0]}"
