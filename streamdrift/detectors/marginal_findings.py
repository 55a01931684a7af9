"""What happened to one feature's values, in words: one finding for all the marginal detectors."""

from collections import Counter
from typing import NamedTuple, cast

import numpy as np

from streamdrift.detectors.base import CandidateFinding, Evidence, TestResults
from streamdrift.detectors.region_findings import region_finding
from streamdrift.detectors.shares import Shares
from streamdrift.metrics.histogram import Histogram
from streamdrift.sketches.categories import OTHER, UNSEEN
from streamdrift.sketches.numbers import NUMERIC_BINS
from streamdrift.wording import change, figures, listing, percent, percent_change

_STUCK = 1e-4  # Below this share of the reference's deviation, a window's is rounding error.
_MIN_NEW_SHARE = 0.05


class Statistics(NamedTuple):
    mean: float
    deviation: float
    median: float
    """The mean of the values in the median's bin."""


def statistics(window: Evidence, feature: int) -> list[Statistics]:
    """Return a numeric feature's statistics in the reference, and then in the window."""
    baseline, binning = window.context.baseline, window.context.encoder.binning
    slot, found = binning.schema.slot(feature), []
    centre = binning.numbers.mean[slot, ...]
    for parts, whole, sketch in (
        (baseline.totals, baseline.sketch, window.usual),
        (window.summary.parts, window.summary.whole, window.sketch),
    ):
        counts = sketch.counts[feature, :NUMERIC_BINS]
        values = parts["sums"][slot] / np.maximum(whole.counts[feature, :NUMERIC_BINS], 1)
        # A segment keeps no sums of its own, so each of its values counts as the mean of its bin.
        squares = counts @ (values - centre) ** 2 if window.is_segment else parts["squares"][slot]
        bins = Histogram(counts, sums=counts * values, squares=squares, centre=centre)
        numbers = (bins.mean, bins.deviation) if counts.any() else (0, 0)
        found.append(Statistics(*map(float, (*numbers, values[bins.median_bin]))))
    return found


def marginal_finding(window: Evidence, feature: int) -> CandidateFinding:
    """Describe the plainest change in a feature."""
    if window.context.encoder.schema.kinds[feature] == "embedding":
        return region_finding(window, feature)
    marginal = _Marginal(window, feature)
    numeric = window.context.encoder.schema.kinds[feature] == "numeric"
    kind, message = marginal.describe_number() if numeric else marginal.describe_category()
    return CandidateFinding(window.moved[feature], kind, (feature,), message)


class _Marginal:
    def __init__(self, window: Evidence, feature: int) -> None:
        self._window, self._feature, self._name = window, feature, window.name(feature)
        self._slot = window.context.encoder.schema.slot(feature)
        self._shares = self._results("share")

    def describe_number(self) -> tuple[str, str]:
        if not len(self._shares.strength):
            return "share", f"{self._name} changed"
        was, now = statistics(self._window, self._feature)
        before = self._window.usual.counts[self._feature, :NUMERIC_BINS]
        # A segment's bins hide small spreads, and a constant's deviation is only rounding error.
        can_stick = not self._window.is_segment and np.count_nonzero(before) != 1
        if can_stick and now.deviation < _STUCK * was.deviation:
            return "spread", f"{self._name} is stuck at {now.mean:.7g}"

        # A shift in location or spread moves many shares too, and says more than any one of them.
        # So it is preferred if it has failed, and is a third as strong as the strongest share.
        share = self._shares.strength.max()
        enough = min(max(share / 3, 1), share)
        location, spread = self._results("location"), self._results("spread")
        if (location.strength > np.maximum(enough, spread.strength / 2)).any():
            return "location", self._location(_rose(location), was, now)
        if between := self._new_values():
            return "unseen", between
        if (spread.strength > enough).any():
            message = f"{self._name} varies {'more' if _rose(spread) else 'less'}"
            agrees = (now.deviation > was.deviation) == _rose(spread)
            return (
                "spread",
                message + f": deviation {change(was.deviation, now.deviation)}" * agrees,
            )
        return "share", self._range(int(self._shares.strength.argmax()))

    def describe_category(self) -> tuple[str, str]:
        shares = self._shares  # There is a test for each bin.
        if not len(shares.strength):
            return "share", f"the mix of {self._name} changed"
        changes, failed = np.abs(shares.values - shares.expected), shares.strength > 1
        # New values come first, unless they are a small part of what happened.
        if failed[UNSEEN] and changes[UNSEEN] >= changes.max() / 4:
            unseen = self._window.summary.unseen
            texts = Counter(text for at, _, text in unseen if at == self._feature)
            values = listing([repr(text) for text, _ in texts.most_common(3)])
            some, share = ", such as" if len(texts) > 3 else ":", percent(shares.values[UNSEEN])
            return "unseen", f"{self._name} has new values in {share} of rows{some} {values}"
        at = int((changes * failed if failed.any() else changes).argmax())
        category = repr(self._window.context.histograms.category(self._feature, at))
        words = {UNSEEN: "a new value", OTHER: "a rare or new value"}.get(at, category)
        return "share", self._share(words, at)

    def _new_values(self) -> str | None:
        """Tell of values that lie between the few which the reference had."""
        window, feature = self._window, self._feature
        before, after = (
            each.counts[feature, :NUMERIC_BINS] for each in (window.usual, window.sketch)
        )
        filled = np.flatnonzero(before)
        new = np.where(before == 0, after, 0)
        new[: filled[0]] = new[filled[-1] :] = 0
        if (share := new.sum() / max(after.sum(), 1)) < _MIN_NEW_SHARE:
            return None
        at, summary = new.argmax(), window.summary
        mean = summary.parts["sums"][self._slot, at] / summary.whole.counts[feature, at]
        (value,) = figures(mean, digits=4)
        return f"{self._name} has new values in {percent(share)} of rows, around {value}"

    def _location(self, rose: bool, was: Statistics, now: Statistics) -> str:
        opening = f"{self._name} {'rose' if rose else 'fell'}"
        seasonal = self._window.seasonal_means
        if seasonal is not None and np.isfinite(usual := seasonal[self._slot]):
            return f"{opening}: mean {change(usual, now.mean)}, against its usual for the time"
        # The test follows ranks. Under heavy tails the mean can go the other way.
        if (now.mean > was.mean) != rose and now.median != was.median:
            return f"{opening}: median {change(was.median, now.median)}"
        return f"{opening}: mean {change(was.mean, now.mean)}"

    def _range(self, test: int) -> str:
        context, runs = self._window.context, cast(Shares, self._window.detectors["share"])
        own = runs.features[0] == self._feature
        first, stop = runs.first[own][test], runs.stop[own][test]
        edges = context.histograms.reference["numeric"].edges[self._slot]
        low, high = figures(edges[first], edges[stop])
        if point := context.histograms.point(self._feature, range(first, stop)):
            where = point
        elif first == 0:
            where = f"below {high}"
        else:
            where = f"above {low}" if np.isinf(edges[stop]) else f"between {low} and {high}"
        return self._share(where, test)

    def _share(self, where: str, test: int) -> str:
        before, after = self._shares.expected[test], self._shares.values[test]
        often = "more" if after > before else "less"
        return f"{self._name} is {where} {often} often: {percent_change(before, after)}"

    def _results(self, detector: str) -> TestResults:
        """Return a detector's tests of this feature, of which there may be none."""
        own = self._window.detectors[detector].features[0] == self._feature
        return self._window.results[detector].select(own)


def _rose(test: TestResults) -> bool:
    return bool(test.values[0] > test.expected[0])
