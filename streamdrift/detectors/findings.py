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
from streamdrift.detectors.remote import RemoteReading
from streamdrift.detectors.rule import Kind
from streamdrift.detectors.tables import TableReading
from streamdrift.detectors.wording import listing, percent_change
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.sketch import Sketch

MOST_PAIRS = 3

_LEADING_SHARE = 0.15  # Of a change in the reconstruction error, for a feature to be named.


class Lead(NamedTuple):
    """A finding, before it is ranked among the others."""

    strength: float
    kind: str
    features: tuple[int, ...]
    message: str
    segment: str | None = None


class Explainer:
    """Explains one reading: a window's, or that of one of its segments."""

    def __init__(
        self, names: tuple[str, ...], examiner: Examiner, reading: Reading, marginals: Marginals
    ) -> None:
        self._names, self._reading, self._marginals = names, reading, marginals
        self._battery = examiner.battery
        # A last entry stands for every feature at once, which no single one explains.
        self._moved = np.zeros(len(names) + 1)
        marginal = slice(0, self._battery.at["share"].stop)
        np.maximum.at(self._moved, self._battery.features[0, marginal], reading.strength[marginal])
        self._moved[self._moved <= 1] = 0

    @property
    def moved(self) -> Floats:
        """Each feature's strength, if a test of its own values failed, else 0."""
        return self._moved[:EVERY_FEATURE]

    def leads(
        self, most: int, tables: TableReading | None = None, remote: RemoteReading | None = None
    ) -> list[Lead]:
        """Return the findings of the calibrated rule, the reconstruction error aside."""
        leads = [self.marginal(int(at), self.moved[at]) for at in _strongest(self.moved)[:most]]
        pairs = [*self._correlations(), *(self._remote(remote) if remote else ())][:MOST_PAIRS]
        if tables is not None:
            pairs += self._shapes(tables, [at for lead in pairs for at in lead.features])
        leads = leads + pairs or list(self._directions()) or list(self._noise())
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
            pair = family.features[:, at]
            yield self._correlation(pair, reading.strength[test], before[at], after[at])

    def _remote(self, remote: RemoteReading) -> Iterator[Lead]:
        pairs, strength, before, after = remote
        for at in _strongest(strength * (strength > self._moved[pairs].max(axis=0)))[:MOST_PAIRS]:
            yield self._correlation(pairs[:, at], strength[at], before[at], after[at])

    def _correlation(self, pair: Ints, strength: float, before: float, after: float) -> Lead:
        was, now = (round(float(each), 2) + 0.0 for each in (before, after))
        changed = "flipped" if was * now < 0 and min(abs(was), abs(now)) >= 0.1 else "changed"
        features = tuple(pair.tolist())
        message = f"the relation between {self._list(features)} {changed}"
        message += f": rank correlation {was:.2f} → {now:.2f}"
        return Lead(strength, "correlation", features, message)

    def _shapes(self, tables: TableReading, named: list[int]) -> Iterator[Lead]:
        # A change in either feature, or in a correlation of theirs, alters their table as well.
        explained = 2 * self._moved
        explained[named] = np.inf
        pairs, strength = tables
        for at in _strongest(strength * (strength > explained[pairs].max(axis=0)))[:MOST_PAIRS]:
            pair = tuple(pairs[:, at].tolist())
            message = f"the relation between {self._list(pair)} changed shape"
            yield Lead(strength[at], "nonlinear", pair, message)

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
            shares = error_shares(*self._marginals.sketches, rose=True)
            leading = leading_features(shares) or (int(shares.argmax()),)
            message = (
                f"features fit each other less well, as if noisy: most of all {self._list(leading)}"
            )
            yield Lead(self._reading.strength[test], "noise", leading, message)

    def _failed(self, kind: Kind) -> Ints:
        at = self._battery.at[kind]
        failed: Ints = _strongest(self._reading.strength[at]) + at.start
        return failed

    def _list(self, features: tuple[int, ...]) -> str:
        return listing([self._names[feature] for feature in features], most=5)


def error_shares(reference: Sketch, window: Sketch, rose: bool) -> Floats:
    """Return each feature's share of a rise, or of a fall, in the squared reconstruction error."""
    changes = window.residuals / window.rows - reference.residuals / reference.rows
    changes = np.maximum(changes if rose else -changes, 0)
    shares: Floats = changes / max(changes.sum(), 1e-300)
    return shares


def leading_features(shares: Floats) -> tuple[int, ...]:
    largest = np.argsort(-shares, kind="stable")[:3]
    return tuple(largest[shares[largest] >= _LEADING_SHARE].tolist())


def _strongest(strength: Floats) -> Ints:
    """Return the places of the tests that failed, the strongest first."""
    failed = np.flatnonzero(strength > 1)
    return failed[np.argsort(-strength[failed], kind="stable")]
