"""Generated data whose truth is known, for the benchmarks and the tests.

A table has a row per feature and a column per event, as a `Batch` has. Feature j is named `xj`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from streamdrift.config import Monitor
from streamdrift.detectors.faults import HISTORY
from streamdrift.evaluation import WindowEvaluator
from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.measures import Assessment
from streamdrift.reference.fitting import fit
from streamdrift.windows.cutting import number

BLOCK = 5
CORRELATION = 0.6


def gaussian(rng, rows, features=20):
    """G: standard normals in blocks of five with correlation 0.6, the last five independent."""
    table = rng.standard_normal((features, rows))
    for start in range(0, features - BLOCK, BLOCK):
        table[start : start + BLOCK] *= np.sqrt(1 - CORRELATION)
        table[start : start + BLOCK] += np.sqrt(CORRELATION) * rng.standard_normal(rows)
    return table


def unruly(rng, rows, features=20):
    """U: G made lognormal, Cauchy, 40 Zipf categories, 90 % zeros and a 0.2 % flag, by turns."""
    table = gaussian(rng, rows, features)
    zipf = np.arange(1, 41) ** -2.5
    maps = (
        lambda x: np.exp(1.5 * x),
        lambda x: np.tan(np.pi * (ndtr(x) - 0.5)),
        lambda x: np.searchsorted(zipf.cumsum() / zipf.sum(), ndtr(x)),
        lambda x: np.maximum(x - 1.28, 0),
        lambda x: x > 2.88,
    )
    for turn, transform in enumerate(maps):
        table[turn::BLOCK] = transform(table[turn::BLOCK])
    return table


def unruly_categories(features):
    """Return the features of U that are categorical."""
    return range(2, features, BLOCK)


def follow(evaluator, summaries) -> list[Assessment]:
    traces = evaluator.trace(summaries)
    earlier = [traces[max(at - HISTORY, 0) : at] for at in range(len(traces))]
    return [each for each, _ in evaluator.assess_many(summaries, [None] * len(traces), earlier)]


class Trial:
    """A monitor of row-count windows, fitted on a table, that assesses other tables."""

    def __init__(self, table, rows, categorical: Iterable[int] = (), **blocks):
        self._categorical = list(categorical)
        self._numeric = [at for at in range(len(table)) if at not in self._categorical]
        names = {
            "numeric": [f"x{at}" for at in self._numeric],
            "categorical": [f"x{at}" for at in self._categorical],
        }
        settings = {"name": "trial", "input": names, "window": {"rows": rows}}
        self.monitor = Monitor.model_validate(settings | blocks)
        self.reference = fit(self.monitor, self.batch(table))
        self.evaluator = WindowEvaluator(self.reference, self.monitor)

    def batch(self, table) -> Batch:
        codes = (pl.Series(table[at]).fill_nan(None).cast(pl.Int64) for at in self._categorical)
        return Batch(
            table[self._numeric], tuple(CategoricalColumn.of(c.cast(pl.String)) for c in codes)
        )

    def assess(self, table) -> Assessment:
        batch = number(self.batch(table), self.monitor.window, 0)[0]
        return self.evaluator.assess(self.reference.summarize(batch), None)[0]

    def follow(self, tables) -> list[Assessment]:
        """Assess consecutive windows, each in the light of those before it."""
        batches = (number(self.batch(each), self.monitor.window, 0)[0] for each in tables)
        return follow(self.evaluator, list(map(self.reference.summarize, batches)))

    def drifts(self, table) -> bool:
        return self.assess(table).status == "drift"


@dataclass(frozen=True)
class Scenario:
    """A change of size t to G(20), and the smallest t that windows of 2,000 rows should reveal."""

    name: str
    goal: float
    change: Callable
    """Takes a table, which it alters, t and a generator."""
    partial: bool = False
    """Whether t is the share of the rows that change."""

    def window(self, rng, size, rows=2_000):
        table = gaussian(rng, rows)
        changed = table.copy()
        self.change(changed, size, rng)
        return np.where(rng.random(rows) < size, changed, table) if self.partial else changed


def _set(features, value):
    def change(x, t, rng):
        x[features] = value(x, t, rng)

    return change


def _signs(rng, shape):
    return rng.choice([-1, 1], shape)


def _parity(x):
    return (4 * ndtr(x)).astype(int) % 2


def saw_tooth(teeth):
    """x19 climbs through its whole range `teeth` times as x18 goes through its own."""
    return _set(19, lambda x, t, rng: ndtri(teeth * ndtr(x[18]) % 1))


def _mixed(x, t, rng):
    return np.sqrt(0.6 / 17) * x[:5].sum(axis=0) + np.sqrt(0.4) * rng.standard_normal(x[:5].shape)


_ALL = slice(None)

SCENARIOS = (
    Scenario("x19 += t", 0.115, _set(19, lambda x, t, rng: x[19] + t)),
    Scenario("x0 += t", 0.081, _set(0, lambda x, t, rng: x[0] + t)),
    Scenario("x19 ×= 1 + t", 0.084, _set(19, lambda x, t, rng: x[19] * (1 + t))),
    Scenario("x19 = 5", 0.007, _set(19, lambda x, t, rng: 5), partial=True),
    Scenario("x0..x4 += t", 0.098, _set(slice(5), lambda x, t, rng: x[:5] + t)),
    Scenario(
        "every feature ± t", 0.037, _set(_ALL, lambda x, t, rng: x + t * _signs(rng, (len(x), 1)))
    ),
    Scenario("every feature += tε", 0.10, _set(_ALL, lambda x, t, rng: rng.normal(x, t))),
    Scenario(
        "x19 correlates t with x18",
        0.138,
        _set(19, lambda x, t, rng: t * x[18] + np.sqrt(1 - t**2) * x[19]),
    ),
    Scenario("x0 = −x0", 0.060, _set(0, lambda x, t, rng: -x[0]), partial=True),
    Scenario("x5..x9 follow x0..x4", 0.141, _set(slice(5, 10), _mixed), partial=True),
    Scenario(
        "x19 follows |x18|",
        0.152,
        _set(19, lambda x, t, rng: ndtri(2 * ndtr(np.abs(x[18])) - 1)),
        partial=True,
    ),
    Scenario(
        "x19 = ±x18",
        0.146,
        _set(19, lambda x, t, rng: x[18] * _signs(rng, len(x[18]))),
        partial=True,
    ),
    Scenario(
        "x18 and x19 form a checkerboard",
        0.146,
        _set(19, lambda x, t, rng: np.where(_parity(x[18]) == _parity(x[19]), x[19], -x[19])),
        partial=True,
    ),
    Scenario("x19 is a saw-tooth of x18, 4 teeth", 0.30, saw_tooth(4), partial=True),
    Scenario("x19 is a saw-tooth of x18, 5 teeth", 0.30, saw_tooth(5), partial=True),
    Scenario(
        "x19 is a sine of x18, 4 periods",
        0.30,
        _set(19, lambda x, t, rng: ndtri(np.arccos(np.sin(8 * np.pi * ndtr(x[18]))) / np.pi)),
        partial=True,
    ),
)


def age_and_income(rng, rows, correlation):
    """Two standard normals. Turning the correlation round leaves each as it was."""
    return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], rows).T


def with_gaps(rng, table, features, rate=0.2):
    """Blank some features at random."""
    table[features] = np.where(rng.random(table[features].shape) < rate, np.nan, table[features])
    return table


def rank_matched(table, like):
    """Give each feature the distribution that it has in another table, keeping its ranks."""
    ranks = table.argsort(axis=1).argsort(axis=1) * like.shape[1] // table.shape[1]
    return np.take_along_axis(np.sort(like, axis=1), ranks, axis=1)


def calm_day(rng, first_minute, minutes=1_440, rows=200):
    """G(20) as a frame, with `rows` in each minute."""
    table = gaussian(rng, minutes * rows)
    time = (first_minute * rows + np.arange(minutes * rows)) * (60_000 // rows) + 1_800_000_000_000
    columns = {f"x{at}": values for at, values in enumerate(table)}
    return pl.DataFrame(columns).with_columns(time=pl.Series(time).cast(pl.Datetime("ms")))
