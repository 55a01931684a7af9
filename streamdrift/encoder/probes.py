"""What a summary keeps of the numbers beyond their bins, so that a broken pipeline shows.

Bins hide repeated values, zeros and lost precision, and they stop at the reference's range.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.encoder.binning import Binning
from streamdrift.encoder.regressions import Regressions
from streamdrift.encoder.timeline import MAX_SLICES, Timeline, positions_of
from streamdrift.records.batch import Batch, Flags, Floats, Ints
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.sketches.summary import Parts

BUCKETS = 64

_BUCKET_SHIFT = np.uint32(26)  # Leaves the 6 bits that number the buckets.
_GOLDEN_RATIO = np.uint32(0x9E3779B1)  # The multiplier of Fibonacci hashing.
_CENTRAL = (0.01, 0.99)
_ROOM = 3.0  # Values are clipped this many deviations beyond the central ones.
_NEAR = 0.1  # A value within this share of a step from a multiple of it counts as that multiple.
_BLOCK = 65_536  # Values at a time, which keeps the work in the processor's cache.
_MIN_BLOCK_ROWS = 64


@dataclass(frozen=True)
class Probes:
    mean: Floats
    """The reference's, about which a summary's `squares` are taken."""
    centre: Floats
    deviation: Floats
    """With `centre`, what turns a number into deviations from its median. A constant has 1."""
    bounds: Floats
    """Two rows: where those deviations are clipped, so that a wild value cannot sway a mean."""
    steps: Floats
    """Two rows: the finest power of ten to which rounding exceeds the effect floor, and the next.
    A value that is rounded more coarsely is a multiple of these too."""
    near: Floats
    """For each of those, how far a value may lie from a multiple, in steps."""
    regressions: Regressions
    timeline: Timeline | None = None
    """None if no number has a course within windows."""

    @classmethod
    def fit(cls, binning: Binning, numbers: Floats, bins: Bins, effect_floor: float) -> Self:
        """Take a sample of the reference's rows, as values and as bins."""
        assert binning.deviations is not None
        centre, varies = binning.numbers.median, binning.numbers.low < binning.numbers.high
        deviation = np.where(varies & (binning.deviations > 0), binning.deviations, 1)
        scaled = (numbers - centre[:, None]) / deviation[:, None]
        central = np.quantile(np.nan_to_num(scaled), _CENTRAL, axis=1).reshape(2, -1)
        bounds = central.clip(-1 / _CENTRAL[0], 1 / _CENTRAL[0]) + np.array([[-_ROOM], [_ROOM]])
        floor = max(effect_floor, 1e-3) * deviation
        steps = 10 ** (np.floor(np.log10(floor)) + np.array([[1], [2]]))
        regressions = Regressions.fit(
            scaled.clip(*bounds[..., None]), bins, binning.schema.features("categorical")
        )
        near = np.minimum(floor / steps, _NEAR)
        return cls(binning.numbers.mean, centre, deviation, bounds, steps, near, regressions)

    def following(self, windows: list[Batch], length: int) -> Self:
        """Add a timeline for windows like these, which are `length` microseconds or rows long."""
        timeline = Timeline.fit(
            [(self.scale(it.numeric), positions_of(it)) for it in windows], length
        )
        return replace(self, timeline=timeline if len(timeline.followed) else None)

    def fit_together(self, features: int) -> bool:
        """Say whether the indexes of probes that were read from a file are all in range."""
        model, timeline = self.regressions, self.timeline
        slots = np.r_[
            model.targets, model.linear, model.squared, timeline.followed if timeline else []
        ]
        return bool(
            np.isin(slots, range(len(self.centre))).all()
            and np.isin(model.indicators[0], range(features)).all()
            and model.weights.shape[1]
            == len(model.linear) + len(model.squared) + model.indicators.shape[1] + 1
            and (
                timeline is None
                or (0 < timeline.slices <= MAX_SLICES and 0 < timeline.length < 2**63)
            )
        )

    def scale(self, numbers: Floats) -> Floats:
        """Return clipped deviations from the median. The last axis but one is over the numbers."""
        scaled = (numbers - self.centre[:, None]) / self.deviation[:, None]
        return np.clip(scaled, self.bounds[0, :, None], self.bounds[1, :, None], out=scaled)

    def accumulate(self, batch: Batch, bins: Bins) -> Parts:
        """Return a summary's parts.

        `repeats` counts each number's values by a hash of them. `multiples` counts its zeros, and
        its other values that are multiples of each of `steps`. `regressions` and `timeline` hold
        the sums of those.
        """
        positions, width = positions_of(batch), _BLOCK // max(len(self.centre), 1) + _MIN_BLOCK_ROWS
        blocks = (slice(start, start + width) for start in range(0, max(len(batch), 1), width))
        with np.errstate(over="ignore", invalid="ignore"):
            found = [self._block(batch.numeric[:, at], bins[:, at], positions[at]) for at in blocks]
        return {name: reduce(np.add, (each[name] for each in found)) for name in found[0]}

    def _block(self, numbers: Floats, bins: Bins, positions: Ints) -> Parts:
        """Each value is worked on in float32, which is twice as fast. Sums are in float64."""
        scaled = np.empty(numbers.shape, np.float32)
        np.multiply(
            numbers - self.centre[:, None], 1 / self.deviation[:, None], scaled, casting="same_kind"
        )
        zeros = _count(numbers == 0)
        parts: dict[str, NDArray[Any]] = {
            "repeats": _hashed(scaled),
            "multiples": np.vstack([zeros, self._multiples(scaled) - zeros]),
        }
        low, high = self._bounds
        np.minimum(np.maximum(scaled, low, out=scaled), high, out=scaled)
        parts["regressions"] = self.regressions.moments(scaled, bins)
        if self.timeline is not None:
            parts["timeline"] = self.timeline.accumulate(scaled, positions)
        return parts

    def _multiples(self, scaled: Singles) -> Ints:
        factors, offsets, near = self._grids
        in_steps = scaled * factors
        in_steps += offsets
        in_steps -= np.rint(in_steps)
        return _count(np.abs(in_steps, out=in_steps) <= near)

    @cached_property
    def _grids(self) -> Singles:
        """What turns a scaled value into steps, less a whole number, and then `near`."""
        grids = np.array([self.deviation / self.steps, self.centre / self.steps % 1, self.near])
        return grids[..., None].astype(np.float32)

    @cached_property
    def _bounds(self) -> Singles:
        return self.bounds[..., None].astype(np.float32)


def _count(flags: Flags) -> Ints:
    counts: Ints = np.bitwise_count(np.packbits(flags, axis=-1)).sum(axis=-1, dtype=np.int64)
    return counts


def _hashed(scaled: Singles) -> Ints:
    """Count each row's values by a hash of their bits."""
    words = scaled.view(np.uint32)
    words = words ^ words >> np.uint32(16)  # Whole numbers may differ only in their high bits.
    words *= _GOLDEN_RATIO
    words >>= _BUCKET_SHIFT
    if (missing := np.isnan(scaled)).any():
        np.putmask(words, missing, BUCKETS)
    words += np.arange(len(scaled), dtype=np.uint32)[:, None] * (BUCKETS + 1)
    counts = np.bincount(words.ravel(), minlength=len(scaled) * (BUCKETS + 1))
    return counts.reshape(-1, BUCKETS + 1)[:, :BUCKETS]
