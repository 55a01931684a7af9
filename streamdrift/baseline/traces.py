"""A window's trace: a few statistics of each feature, on scales that have no ceiling.

The other tests are means of bounded scores, so on a stream that wanders their limits can lie beyond
all that a score can reach. These are in the feature's own deviations, in logarithms, or for a share
p in the angle 2 asin √p, whose standard error is 1 / √n at any share.
"""

from enum import IntEnum, auto

import numpy as np

from streamdrift.encoder import Encoder
from streamdrift.encoder.probes import BUCKETS, Probes
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.bins import MISSING
from streamdrift.sketches.categories import FIRST_CATEGORY
from streamdrift.sketches.numbers import NUMERIC_BINS

Trace = Floats
"""A row for each `Statistic` and a column for each feature. NaN where it is not measured."""

TAIL = 0.2  # The share of the values in `LOW` and in `HIGH`.

_MIN_VALUES = 15  # Half of the rows that a window needs.
_MAX_HIDDEN = 0.25  # The variance within bins counts up to this, since the far bins are unbounded.
_MIN_SPREAD, _MIN_MISFIT = 1e-3, 0.05  # In deviations. They keep the logarithms finite.
_AT_BOUND = 0.1  # In deviations.
_MIN_RANKS = 0.1  # Normal scores that deviate less lie beyond the reference's range, or are stuck.
_MIN_COHERENT = 0.1  # The sum of a feature's squared correlations, below which a slope is noise.
_CROWDED = 0.7


class Statistic(IntEnum):
    """The rows of a trace. References and checkpoints store them in this order."""

    ROWS = 0
    """The values that are present."""
    RAW_MEAN = auto()
    """In the user's units, for findings."""
    MEAN = auto()
    LOW = auto()
    HIGH = auto()
    """The means of all the values, the lowest fifth and the highest, in clipped deviations. A
    skewed feature's mean may wander widely while its low end holds still."""
    SPREAD = auto()
    COMMONEST = auto()
    """The commonest value's share."""
    REPEATS = auto()
    """The chance that two rows have the same value: one over the effective number of values."""
    ZEROS = auto()
    FINE = auto()
    COARSE = auto()
    """The share of the other values that are multiples of each of the probes' steps."""
    RESIDUAL = auto()
    MISFIT = auto()
    FIT = auto()
    """Given the other features: the residual's mean and deviation, and the correlation between
    the values and their predictions."""
    COHERENCE = auto()
    """The slope of the feature's rank correlations on the reference's: 1 if they are as they
    were."""
    SMOOTHNESS = auto()
    """The share of the variance that lies in the number's course through the window."""
    MISSING = auto()
    NEW = auto()
    """The share of categories that have no bin of their own."""


_NEED_VARIETY = (
    Statistic.SPREAD,
    Statistic.REPEATS,
    Statistic.MISFIT,
    Statistic.FIT,
    Statistic.COHERENCE,
    Statistic.SMOOTHNESS,
)


def angle(share: Floats) -> Floats:
    angles: Floats = 2 * np.arcsin(np.sqrt(share.clip(0, 1)))
    return angles


def share(angle: float) -> float:
    return float(np.sin(angle / 2) ** 2)


def measure_traces(encoder: Encoder, windows: SummaryStack, exact: Flags | None = None) -> Floats:
    """Return each window's trace. The `exact` features' shape is taken from sums, not from bins."""
    schema, probes, present = encoder.schema, encoder.probes, windows.present
    assert probes is not None
    numeric, categorical = schema.select("numeric"), schema.select("categorical")
    traces = np.full((len(Statistic), len(windows), len(schema)), np.nan)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        counts = windows.counts[:, numeric, :NUMERIC_BINS]
        for found in (_shape, _patterns, _relations):
            for statistic, values in found(probes, windows, counts).items():
                traces[statistic, :, numeric] = values
        if exact is not None and exact.any():
            for statistic, values in _exact_shape(probes, windows, counts).items():
                traces[statistic][:, exact] = values[:, exact[numeric]]
        if probes.timeline is not None:
            followed = numeric.start + probes.timeline.followed
            traces[Statistic.SMOOTHNESS][:, followed] = probes.timeline.smoothness(
                windows.parts["timeline"]
            )
        named, rows = (
            windows.counts[:, categorical, FIRST_CATEGORY:MISSING],
            present[:, categorical],
        )
        traces[Statistic.COMMONEST, :, categorical] = angle(named.max(axis=-1) / rows)
        traces[Statistic.NEW, :, categorical] = angle(1 - named.sum(axis=-1) / rows)
        traces[Statistic.COHERENCE] = _coherence(encoder, windows)
        # Where one value fills most rows, these would rest on a handful of others.
        crowded = traces[Statistic.COMMONEST] > angle(np.array(_CROWDED))
        for statistic in _NEED_VARIETY:
            traces[statistic, crowded] = np.nan
        _forget_clipped(probes, traces[..., numeric])
        traces[:, present < _MIN_VALUES] = np.nan
        traces[Statistic.MISSING] = angle(1 - present / windows.rows)
    traces[Statistic.ROWS] = present
    traces[np.isinf(traces)] = np.nan
    return traces.swapaxes(0, 1)


def _shape(probes: Probes, windows: SummaryStack, counts: Ints) -> dict[Statistic, Floats]:
    """Take each value as the mean of its bin."""
    sums, rows = windows.parts["sums"], counts.sum(axis=-1)
    means, shares = sums / np.maximum(counts, 1), counts / rows[..., None]
    scaled, through = probes.scale(means), shares.cumsum(axis=-1)
    mean = np.vecdot(shares, scaled)
    low = np.vecdot(np.minimum(shares, TAIL - through + shares).clip(0), scaled) / TAIL
    high = np.vecdot(np.minimum(shares, through - (1 - TAIL)).clip(0), scaled) / TAIL
    between = np.vecdot(shares, np.square(means - probes.mean[:, None]))
    within = (windows.parts["squares"] / rows - between) / probes.deviation**2
    variance = np.vecdot(shares, np.square(scaled - mean[..., None])) + within.clip(0, _MAX_HIDDEN)
    return {
        Statistic.RAW_MEAN: sums.sum(axis=-1) / rows,
        Statistic.MEAN: mean,
        Statistic.LOW: low,
        Statistic.HIGH: high,
        Statistic.SPREAD: np.log(np.sqrt(variance) + _MIN_SPREAD),
    }


def _exact_shape(probes: Probes, windows: SummaryStack, counts: Ints) -> dict[Statistic, Floats]:
    rows = counts.sum(axis=-1)
    mean = windows.parts["sums"].sum(axis=-1) / rows
    variance = (windows.parts["squares"] / rows - np.square(mean - probes.mean)).clip(0)
    return {
        Statistic.MEAN: (mean - probes.centre) / probes.deviation,
        Statistic.LOW: np.full(mean.shape, np.nan),
        Statistic.HIGH: np.full(mean.shape, np.nan),
        Statistic.SPREAD: np.log(np.sqrt(variance) / probes.deviation + _MIN_SPREAD**2),
    }


def _patterns(probes: Probes, windows: SummaryStack, counts: Ints) -> dict[Statistic, Floats]:
    """Equal values share both a bin and a hash, so the smaller count is the nearer to the truth.

    This is a count-min sketch of two rows.
    """
    hashed, rows = windows.parts["repeats"], counts.sum(axis=-1)
    by_bin, by_hash = (
        np.vecdot(1.0 * each, each - 1) / (rows * (rows - 1.0)) for each in (counts, hashed)
    )
    zeros, fine, coarse = windows.parts["multiples"].swapaxes(0, 1)
    others = np.where(rows - zeros >= _MIN_VALUES, rows - zeros, np.nan)
    return {
        Statistic.COMMONEST: angle(np.minimum(counts.max(axis=-1), hashed.max(axis=-1)) / rows),
        Statistic.REPEATS: angle(np.minimum(by_bin, np.maximum(by_hash, 1 / BUCKETS))),
        Statistic.ZEROS: angle(zeros / rows),
        Statistic.FINE: angle(fine / others),
        Statistic.COARSE: angle(coarse / others),
    }


def _relations(probes: Probes, windows: SummaryStack, counts: Ints) -> dict[Statistic, Floats]:
    rows, *sums = windows.parts["regressions"].swapaxes(0, 1)
    value, left, values, lefts, both = np.array(sums) / np.where(rows >= _MIN_VALUES, rows, np.nan)
    variance, misfit, shared = values - value**2, (lefts - left**2).clip(0), both - value * left
    predicted = variance - 2 * shared + misfit
    # The least spread is added to both variances, so that a constant has no correlation.
    product = (variance + _MIN_SPREAD**2) * (predicted + _MIN_SPREAD**2)
    correlation = (variance - shared) / np.sqrt(product)
    found = np.full((3, *counts.shape[:2]), np.nan)
    found[..., probes.regressions.targets] = (
        left,
        np.log(np.sqrt(misfit) + _MIN_MISFIT),
        correlation,
    )
    return dict(zip((Statistic.RESIDUAL, Statistic.MISFIT, Statistic.FIT), found, strict=True))


def _forget_clipped(probes: Probes, numbers: Floats) -> None:
    """A number of which a fifth was clipped has lost its shape, and predicts the others wrongly."""
    low, high = probes.bounds
    clipped = (numbers[Statistic.LOW] < low + _AT_BOUND) | (
        numbers[Statistic.HIGH] > high - _AT_BOUND
    )
    if clipped.any():
        spoiled = clipped | clipped @ (probes.regressions.slopes(np.ones(len(low))) != 0).T
        for statistic in (Statistic.SPREAD, Statistic.SMOOTHNESS):
            numbers[statistic, clipped] = np.nan
        numbers[Statistic.RESIDUAL : Statistic.FIT + 1, spoiled] = np.nan


def _coherence(encoder: Encoder, windows: SummaryStack) -> Floats:
    copula, features = encoder.copula, len(encoder.schema)
    first, second = copula.pairs
    deviations = np.sqrt(np.maximum(copula.covariance.diagonal().astype(np.float64), 1e-9))
    usual = copula.covariance[first, second] / (deviations[first] * deviations[second])
    means = windows.scores / windows.rows
    spreads = np.sqrt((windows.squares / windows.rows - means**2).clip(0) + _MIN_SPREAD**2)
    products = windows.products / windows.rows - means[:, first] * means[:, second]
    ranked = (spreads[:, first] >= _MIN_RANKS) & (spreads[:, second] >= _MIN_RANKS)
    found = products / (spreads[:, first] * spreads[:, second])
    agreement, full = np.array(
        [
            [np.bincount(first, it, features) + np.bincount(second, it, features) for it in each]
            for each in (ranked * usual * found, ranked * usual**2)
        ]
    )
    slopes: Floats = agreement / np.where(full > _MIN_COHERENT, full, np.nan)
    return slopes
