"""From failed tests to findings: few, ranked, and in the user's units.

One change fails many tests. A feature gets one finding, for the plainest of them, and a joint test
is reported only if no change in a single feature explains it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdrift.detectors.battery import Examiner, Reading
from streamdrift.detectors.family import EVERY_FEATURE
from streamdrift.detectors.marginal_findings import Marginals
from streamdrift.detectors.rule import Kind
from streamdrift.detectors.tables import TableReading
from streamdrift.detectors.wording import listing, percent_change
from streamdrift.records.batch import Floats, Ints

MOST_PAIRS = 3


class Lead(NamedTuple):
    """A finding, before it is ranked among the others."""

    strength: float
    kind: str
    features: tuple[int, ...]
    message: str


class Explainer:
    """Explains one reading: a window's, or that of one of its segments."""

    def __init__(
        self, names: tuple[str, ...], examiner: Examiner, reading: Reading, marginals: Marginals
    ) -> None:
        self._names, self._reading, self._marginals = names, reading, marginals
        self._battery, self._baseline = examiner.battery, examiner.baseline
        # A last entry stands for every feature at once, which no single one explains.
        self._moved = np.zeros(len(names) + 1)
        marginal = slice(0, self._battery.at["share"].stop)
        np.maximum.at(self._moved, self._battery.features[0, marginal], reading.strength[marginal])
        self._moved[self._moved <= 1] = 0

    @property
    def moved(self) -> Floats:
        """Each feature's strength, if a test of its own values failed, else 0."""
        return self._moved[:EVERY_FEATURE]

    def leads(self, tables: TableReading | None, most: int) -> list[Lead]:
        """Return the findings of the calibrated rule, the reconstruction error aside."""
        features = np.argsort(-self.moved, kind="stable")[:most]
        leads = [self.marginal(int(at), self.moved[at]) for at in features if self.moved[at]]
        pairs = list(self._correlations())
        if tables is not None and not pairs:
            pairs = list(self._shapes(tables))
        leads += pairs
        leads = leads or list(self._directions()) or list(self._noise())
        return [*self.missing(), *leads]

    def marginal(self, feature: int, strength: float) -> Lead:
        kind, message = self._marginals.describe(feature)
        return Lead(strength, kind, (feature,), message)

    def missing(self) -> Iterator[Lead]:
        for test in self._failed("missing"):
            feature, reading = int(self._battery.features[0, test]), self._reading
            before, after = reading.expected[test], reading.means[test]
            message = (
                f"{self._names[feature]} is missing {'more' if after > before else 'less'} often: "
                f"{percent_change(before, after)}{self._marginals.unreadable(feature)}"
            )
            yield Lead(reading.strength[test], "missing", (feature,), message)

    def _correlations(self) -> Iterator[Lead]:
        family, reading = self._battery.correlations, self._reading
        tests = self._failed("correlation")
        # A large change in one feature bends its scores, and with them its correlations.
        explained = self._moved[self._battery.features[:, tests]].max(axis=0)
        tests = tests[reading.strength[tests] > explained][:MOST_PAIRS]
        if not len(tests):
            return
        before, after = (
            products / np.sqrt(np.maximum(squares.prod(axis=0), 1e-12))
            for products, squares in map(family.scatter, self._marginals.sketches)
        )
        for test in tests:
            at = test - self._battery.at["correlation"].start
            was, now = (round(float(each[at]), 2) + 0.0 for each in (before, after))
            flipped = was * now < 0 and min(abs(was), abs(now)) >= 0.1
            pair = tuple(family.features[:, at].tolist())
            message = (
                f"the relation between {self._list(pair)} {'flipped' if flipped else 'changed'}: "
                f"rank correlation {was:.2f} → {now:.2f}"
            )
            yield Lead(reading.strength[test], "correlation", pair, message)

    def _shapes(self, tables: TableReading) -> Iterator[Lead]:
        unexplained = (tables.strength > 1) & (
            tables.strength > 2 * self._moved[tables.pairs].max(0)
        )
        failed = np.flatnonzero(unexplained)
        for at in failed[np.argsort(-tables.strength[failed], kind="stable")][:MOST_PAIRS]:
            pair = tuple(tables.pairs[:, at].tolist())
            message = f"the relation between {self._list(pair)} changed shape"
            yield Lead(tables.strength[at], "nonlinear", pair, message)

    def _directions(self) -> Iterator[Lead]:
        for test in self._failed("linear")[:1]:
            feature, reading = int(self._battery.features[0, test]), self._reading
            if feature == EVERY_FEATURE:
                at = test - self._battery.at["linear"].start
                loadings = np.abs(self._battery.directions.directions[at])
                leading = np.argsort(-loadings, kind="stable")[:5]
                features = tuple(leading[loadings[leading] >= loadings.max() / 2].tolist())
                message = f"{self._list(features)} shifted together, each by a little"
            else:
                features = (feature,)
                message = f"{self._names[feature]} shifted relative to the other features"
                message += self._marginals.means(feature)
            yield Lead(reading.strength[test], "linear", features, message)

    def _noise(self) -> Iterator[Lead]:
        for test in self._failed("noise"):
            before, after = self._reading.expected[test], self._reading.means[test]
            more = "more loosely, as if noise were added" if after > before else "more tightly"
            yield Lead(self._reading.strength[test], "noise", (), f"features hang together {more}")

    def _failed(self, kind: Kind) -> Ints:
        """Return a family's failed tests, the strongest first."""
        at, strength = self._battery.at[kind], self._reading.strength
        failed: Ints = np.flatnonzero(strength[at] > 1) + at.start
        return failed[np.argsort(-strength[failed], kind="stable")]

    def _list(self, features: tuple[int, ...]) -> str:
        return listing([self._names[feature] for feature in features], most=5)
