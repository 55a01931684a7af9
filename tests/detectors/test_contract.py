"""What every registered detector must do."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from scipy.special import expit

from streamdrift.detectors import DETECTORS
from streamdrift.detectors.suite import build_suites
from streamdrift.reference import fitting
from streamdrift.sketches import Summary, SummaryStack
from tests.watching import Watch

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.parametrize("name", DETECTORS)]

ROWS = 1_000
FEATURES = "abcde"


class Target(NamedTuple):
    """The shift that a detector is for."""

    change: Callable
    """Takes a calm window's columns and a generator, and returns the columns to replace."""
    blamed: str
    """A feature that a finding must name."""


def noisy(columns, rng):
    return {name: rng.normal(columns[name], 0.4) / 1.16**0.5 for name in FEATURES}


TARGETS = {
    "location": Target(lambda c, rng: {"d": c["d"] + 0.4}, "d"),
    "spread": Target(lambda c, rng: {"d": c["d"] * 1.4}, "d"),
    "share": Target(lambda c, rng: {"d": np.where(c["e"] > 1.5, 0.3, c["d"])}, "d"),
    "embedding_mean": Target(lambda c, rng: {"vector": c["vector"] + 0.1}, "vector"),
    "missing": Target(lambda c, rng: {"d": np.where(c["e"] > 1, np.nan, c["d"])}, "d"),
    "correlation": Target(lambda c, rng: {"a": -c["a"]}, "a"),
    "sampled_correlations": Target(lambda c, rng: {"d": 0.6 * c["e"] + 0.8 * c["d"]}, "d"),
    "nonlinear": Target(lambda c, rng: {"d": c["e"] * rng.choice([-1, 1], ROWS)}, "d"),
    "linear": Target(lambda c, rng: {"a": c["a"] + 0.08, "b": c["b"] - 0.08}, "a"),
    "reconstruction": Target(lambda c, rng: {"a": rng.permutation(c["a"])}, "a"),
    "noise": Target(noisy, "a"),
    "outputs": Target(lambda c, rng: {"score": np.full(ROWS, 0.3)}, "score"),
    "distance_band": Target(lambda c, rng: {"d": c["d"] + 0.5}, "d"),
    "error_band": Target(lambda c, rng: {"a": rng.permutation(c["a"])}, "a"),
}


def calm(seed, rows=ROWS):
    """a, b and c are correlated, and the other features independent."""
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((5, rows))
    table[:3] = 0.9 * rng.standard_normal(rows) + 0.19**0.5 * table[:3]
    columns = dict(zip(FEATURES, table, strict=True))
    columns["kind"] = rng.choice(["x", "y", "z"], rows)
    columns |= {"score": expit(table[0]), "time": rng.integers(0, 10**9, rows)}
    return columns | {"vector": rng.standard_normal((rows, 16))}


def with_gaps(seed, rows=ROWS):
    columns, rng = calm(seed, rows), np.random.default_rng([seed, 1])
    return columns | {at: np.where(rng.random(rows) < 0.2, np.nan, columns[at]) for at in "ad"}


def with_a_constant(seed, rows=ROWS):
    return calm(seed, rows) | {"c": np.full(rows, 0.1)}


@cache
def fitted(rule, draw, has_embedding):
    columns = draw(0, 40 * ROWS)
    if not has_embedding:
        del columns["vector"]
    # With room for only three pairs' products, the other pairs are tested on the sample.
    with patch.object(fitting, "MAX_PAIRS", 3):
        watch = Watch(columns, ROWS, thresholds={"rule": rule})
    reference = watch.reference
    return watch, build_suites(watch.monitor, reference.encoder, reference.baseline)[0]


class Subject:
    """One detector, under the first rule that it counts for."""

    def __init__(self, name, draw=calm):
        self.name = name
        self.watch, self._suite = fitted(DETECTORS[name].rules[0], draw, name == "embedding_mean")

    def strengths(self, summaries):
        """Return a row for each window and a column for each test."""
        suite, windows = self._suite, range(len(summaries))
        results = suite.decide(suite.measure(SummaryStack.of(summaries)), [None] * len(windows))
        strengths = np.array([suite.select(results, self.name, at).strength for at in windows])
        assert strengths.shape == (len(windows), suite.detectors[self.name].tests)
        assert np.isfinite(strengths).all() and (strengths >= 0).all()
        return strengths

    def summarize(self, windows):
        return [self.watch.summarize(columns) for columns in windows]

    def shifted(self, seed):
        columns = calm(seed)
        return columns | TARGETS[self.name].change(columns, np.random.default_rng([seed, 2]))


@pytest.mark.parametrize("draw", [calm, with_gaps, with_a_constant])
def test_windows_like_the_reference_seldom_fail(name, draw):
    subject = Subject(name, draw)
    strengths = subject.strengths(subject.summarize(map(draw, range(1, 61))))
    # The three-sigma rule has no budget: each of its tests adds its own false alarms.
    allowed = 1 if "calibrated" in DETECTORS[name].rules else 6
    assert (strengths.max(axis=1) > 1).sum() <= allowed


@pytest.mark.parametrize("value", [np.nan, 0.5], ids=["missing", "constant"])
def test_degenerate_windows_get_finite_strengths_and_findings(name, value):
    subject = Subject(name)
    windows = [calm(1) | dict.fromkeys(some, np.full(ROWS, value)) for some in ("a", FEATURES)]
    subject.strengths(subject.summarize(windows))
    for columns in windows:
        assert subject.watch.assess(columns).features["a"].alert


def test_a_merged_summary_is_judged_as_one_of_all_the_rows(name):
    subject = Subject(name)
    batch, reference = subject.watch.batch(subject.shifted(1)), subject.watch.reference
    pieces = np.split(np.random.default_rng(0).permutation(ROWS), [1, 300, 300, 800])
    merged = Summary.total(reference.summarize(batch[piece]) for piece in pieces)
    first, second = subject.strengths([merged, reference.summarize(batch)])
    assert first == pytest.approx(second, abs=1e-6)


def test_each_window_of_a_stack_is_judged_as_it_is_alone(name):
    subject = Subject(name)
    summaries = subject.summarize([calm(1), subject.shifted(2), with_gaps(3), calm(4, 40)])
    alone = np.vstack([subject.strengths([summary]) for summary in summaries])
    np.testing.assert_allclose(subject.strengths(summaries), alone, atol=1e-6)


def test_it_finds_its_target_shift_and_the_feature_is_named(name):
    subject = Subject(name)
    windows = [subject.shifted(seed) for seed in range(1, 6)]
    assert (subject.strengths(subject.summarize(windows)).max(axis=1) > 1).all()
    findings = [each for columns in windows for each in subject.watch.assess(columns).findings]
    assert any(TARGETS[name].blamed in finding.features for finding in findings)
