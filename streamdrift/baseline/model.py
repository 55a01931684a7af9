"""How the model behaves in the reference's windows: a band for each of a few statistics.

In a window of n rows, a statistic strays from its `centre` with the variance

    noise² / n + between²

`noise` is measured on rows drawn at random, and `between` is what real windows add to that. One of
the statistics is the error of each estimate, so its band says how far estimates can be trusted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamdrift.baseline.ztest import headroom
from streamdrift.config import Input
from streamdrift.encoder.surrogate import ResidualSums
from streamdrift.records.batch import Floats
from streamdrift.records.measures import Performance
from streamdrift.records.outputs import ABSENT, ROLES
from streamdrift.sketches.summary import Parts, add_parts
from streamdrift.tasks.base import Outcome, Task

MIN_ROWS = 10  # The tests allow for small samples, and a canary has few rows in a window.
MIN_WINDOWS = 8  # With fewer, a statistic gets no band.


class Statistic(NamedTuple):
    value: float
    rows: float


Statistics = dict[str, Statistic]
"""By name. References store the names, so they never change.

    target                          the mean expected target
    error.target                    the labels' mean less that
    estimated.M, realized.M         each metric of performance
    error.M                         the realized less the estimated
    bias, misfit                    the mean and mean square of the surrogate's scaled residual
    distance                        its mean absolute residual, in the target's units
    prediction                      the mean prediction
    missing.score, .prediction      the share of rows without a usable one
"""


@dataclass(frozen=True)
class Band:
    name: str
    centre: float
    noise: float
    between: float
    reach: float
    """What a limit must add to the sampling noise to cover the reference's worst window."""
    rows: float
    """The usual rows of those windows."""
    windows: int


@dataclass(frozen=True)
class Bands:
    """Those of one population: the whole reference, or a segment."""

    bands: tuple[Band, ...] = ()

    @cached_property
    def by_name(self) -> dict[str, Band]:
        return {band.name: band for band in self.bands}

    @classmethod
    def learn(
        cls, task: Task, source: Input, windows: Sequence[Parts], noise: Mapping[str, float]
    ) -> Self:
        """Learn from the parts of some windows' summaries, given each statistic's `noise`."""
        usual, *measured = measure_statistics(task, source, [add_parts(windows), *windows])
        bands = []
        for name, values, rows in by_statistic(measured):
            if name in usual and name in noise:
                centre, sampling = usual[name].value, noise[name] / np.sqrt(rows)
                excess = np.average((values - centre) ** 2 - sampling**2, weights=rows)
                reach = headroom(np.abs(values - centre) - 3 * sampling)
                spread = float(np.sqrt(max(excess, 0))), float(reach), float(np.median(rows))
                bands.append(Band(name, centre, noise[name], *spread, len(rows)))
        return cls(tuple(bands))


@dataclass(frozen=True)
class ModelBaseline:
    whole: Bands
    segments: tuple[Bands | None, ...]
    """By the segment's place in the reference."""


def measure_statistics(task: Task, source: Input, windows: Sequence[Parts]) -> list[Statistics]:
    outcomes = task.measure(source, stack(windows), [()] * len(windows))
    return list(map(statistics_of, outcomes, windows))


def stack(windows: Sequence[Parts]) -> Parts:
    return {name: np.array([each[name] for each in windows]) for name in windows[0]}


def statistics_of(outcome: Outcome, parts: Parts) -> Statistics:
    """Return those of a window's statistics that rest on enough rows."""
    counts = dict(zip(ROLES, parts["outputs"].tolist(), strict=True))
    rows, labelled = sum(counts["label"]), sum(counts["label"][:ABSENT])
    found = performance_statistics(outcome.performance, rows, labelled)
    if outcome.target is not None:
        found["target"] = Statistic(outcome.target, rows)
        if outcome.label and outcome.label.mean is not None:
            found["error.target"] = Statistic(outcome.label.mean - outcome.target, labelled)
        if "residuals" in parts and (sums := ResidualSums(*parts["residuals"].tolist())).rows:
            totals = {"bias": sums.standardized, "misfit": sums.squares, "distance": sums.absolute}
            found |= {name: Statistic(each / sums.rows, sums.rows) for name, each in totals.items()}
    if outcome.prediction and outcome.prediction.mean is not None:
        found["prediction"] = Statistic(outcome.prediction.mean, sum(counts["prediction"][:ABSENT]))
    for role, output in (("score", outcome.score), ("prediction", outcome.prediction)):
        if output and output.missing_rate is not None:
            found[f"missing.{role}"] = Statistic(output.missing_rate, rows)
    return {name: each for name, each in found.items() if each.rows >= MIN_ROWS}


def performance_statistics(performance: Performance, rows: float, labelled: float) -> Statistics:
    estimated, realized = (
        {name: value for name, value in vars(metrics).items() if value is not None}
        if metrics
        else {}
        for metrics in (performance.estimated, performance.realized)
    )
    found = {f"estimated.{name}": Statistic(value, rows) for name, value in estimated.items()}
    for name, value in realized.items():
        found[f"realized.{name}"] = Statistic(value, labelled)
        if name in estimated:
            found[f"error.{name}"] = Statistic(value - estimated[name], labelled)
    return found


def by_statistic(windows: Sequence[Statistics]) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield each statistic that enough windows have, with its values and their rows."""
    for name in sorted({name for each in windows for name in each}):
        known = [each[name] for each in windows if name in each]
        if len(known) >= MIN_WINDOWS:
            values, rows = np.array(known, np.float64).T
            yield name, values, rows
