"""Pipeline faults to inject into a stream: one feature breaks for 3 windows in every 10."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn

PERIOD, LENGTH = 10, 3
FIRST = 5  # The calm windows before the first fault.


class Stretch(NamedTuple):
    """The windows of one trial, and what a fault needs to know to break them."""

    windows: list[Batch]
    turn: int
    """Chooses the feature: they take turns."""
    reference: Batch
    numbers: int
    """How many of the numeric features take turns."""
    rng: np.random.Generator


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable[[Stretch], tuple[list[Batch], list[int]]]
    """Returns the broken windows, and the features that were struck."""
    gross: bool = False


def _on_a_number(change):
    """`change` takes a window's values, the reference's deviation, the stretch's first value and a
    generator. Missing values stay missing."""

    def strike(stretch):
        at = stretch.turn % stretch.numbers
        deviation = np.nanstd(stretch.reference.numeric[at])
        values = np.concatenate([each.numeric[at] for each in stretch.windows])
        first, broken = values[np.isnan(values).argmin()], []
        for window in stretch.windows:
            numeric = window.numeric.copy()
            present = ~np.isnan(numeric[at])
            numeric[at, present] = change(numeric[at, present], deviation, first, stretch.rng)
            broken.append(replace(window, numeric=numeric))
        return broken, [at]

    return strike


def _shift(size):
    return Fault(f"{size:g} sd", _on_a_number(lambda x, sd, first, rng: x + size * sd))


def _zeros(x, sd, first, rng):
    return np.where(rng.random(len(x)) < 0.1, 0, x)


def _rounded(x, sd, first, rng):
    return x.round(-int(np.floor(np.log10(sd))))


def _swap(stretch):
    order = np.arange(len(stretch.reference.numeric))
    pair = (stretch.turn + np.arange(2)) % stretch.numbers
    order[pair] = pair[::-1]
    return [replace(each, numeric=each.numeric[order]) for each in stretch.windows], pair.tolist()


def _rename(stretch):
    reference = stretch.reference
    if not reference.categorical:
        return stretch.windows, []
    at, broken = stretch.turn % len(reference.categorical), []
    counts = reference.categorical[at].to_series().drop_nulls().rename("name").value_counts()
    second = counts.sort("count", "name", descending=True)["name"][1]
    for window in stretch.windows:
        columns = list(window.categorical)
        columns[at] = CategoricalColumn.of(columns[at].to_series().replace(second, f"{second}_v2"))
        broken.append(replace(window, categorical=tuple(columns)))
    return broken, [len(reference.numeric) + at]


FAULTS = (
    *map(_shift, (0.25, 0.5, 1)),
    Fault("Unit", _on_a_number(lambda x, sd, first, rng: 1.8 * x + 32), gross=True),
    Fault("Frozen", _on_a_number(lambda x, sd, first, rng: first), gross=True),
    Fault("Zeros", _on_a_number(_zeros)),
    Fault("Rounded", _on_a_number(_rounded), gross=True),
    Fault("Swapped", _swap, gross=True),
    Fault("Shuffled", _on_a_number(lambda x, sd, first, rng: rng.permutation(x))),
    Fault("Renamed", _rename, gross=True),
)


class Injection(NamedTuple):
    windows: range
    features: list[int]


def inject(fault, stream):
    """Return a stream's windows with a fault in them, and the trials that changed any value."""
    windows, reference = stream.windows, stream.normal
    numbers = len(reference.numeric) - stream.spared
    rng, broken, trials = np.random.default_rng(0), list(windows), []
    for turn, start in enumerate(range(FIRST, len(windows) - LENGTH + 1, PERIOD)):
        during = slice(start, start + LENGTH)
        changed, features = fault.strike(Stretch(windows[during], turn, reference, numbers, rng))
        if not all(map(_same, changed, windows[during])):
            broken[during] = changed
            trials.append(Injection(range(start, start + LENGTH), features))
    return broken, trials


def _same(first, second):
    columns = zip(first.categorical, second.categorical, strict=True)
    return np.allclose(first.numeric, second.numeric, rtol=1e-9, atol=0, equal_nan=True) and all(
        a is b or a.to_series().equals(b.to_series()) for a, b in columns
    )
