"""What a summary keeps of the numbers beyond their bins, so that a broken pipeline shows.

Bins hide repeated values, zeros and lost precision, and they stop at the reference's range.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from streamdrift.encoder.binning import Binning
from streamdrift.encoder.regressions import Regressions
from streamdrift.encoder.timeline import MAX_SLICES, Timeline, positions_of
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.sketches.bins import Bins
from streamdrift.sketches.summary import Parts

BUCKETS = 64

_BUCKET_SHIFT = np.uint32(26)  # Leaves the 6 bits that number the buckets.
_GOLDEN_RATIO = np.uint32(0x9E3779B1)  # The multiplier of Fibonacci hashing.
_CENTRAL = (0.01, 0.99)
_ROOM = 3.0  # Values are clipped this many deviations beyond the central ones.
_NEAR = 0.1  # A value within this share of a step from a multiple of it counts as that multiple.
_BLOCK = 32_768  # Values at a time, which keeps the work in the processor's cache.
_MIN_BLOCK_ROWS = 256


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
        width, positions = (
            max(_BLOCK // max(len(self.centre), 1), _MIN_BLOCK_ROWS),
            positions_of(batch),
        )
        blocks = (slice(start, start + width) for start in range(0, max(len(batch), 1), width))
        with np.errstate(over="ignore", invalid="ignore"):
            found = [self._block(batch.numeric[:, at], bins[:, at], positions[at]) for at in blocks]
        return {name: reduce(np.add, (each[name] for each in found)) for name in found[0]}

    def _block(self, numbers: Floats, bins: Bins, positions: Ints) -> Parts:
        scaled = self.scale(numbers)
        return {
            "repeats": self._hashed(numbers),
            "multiples": self._multiples(numbers),
            "regressions": self.regressions.moments(scaled, bins),
            **({"timeline": self.timeline.accumulate(scaled, positions)} if self.timeline else {}),
        }

    def _hashed(self, block: Floats) -> Ints:
        singles = np.empty(block.shape, np.float32)
        np.subtract(block, self.centre[:, None], out=singles, casting="same_kind")
        missing, words = np.isnan(singles), singles.view(np.uint32)
        words ^= words >> np.uint32(16)  # Whole numbers differ only in their high bits.
        words *= _GOLDEN_RATIO
        words >>= _BUCKET_SHIFT
        words[missing] = BUCKETS
        index = words + np.arange(len(block))[:, None] * (BUCKETS + 1)
        counts = np.bincount(index.ravel(), minlength=len(block) * (BUCKETS + 1))
        return counts.reshape(-1, BUCKETS + 1)[:, :BUCKETS]

    def _multiples(self, block: Floats) -> Ints:
        in_steps = block * (1 / self.steps[..., None])
        in_steps -= np.rint(in_steps)
        near = np.abs(in_steps, out=in_steps) <= self.near[..., None]
        zeros = (block == 0).sum(axis=-1)
        return np.vstack([zeros, near.sum(axis=-1) - zeros])
