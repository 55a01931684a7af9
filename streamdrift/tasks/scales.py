"""The cells that an output's values are counted in, to test it and to compute the ROC AUC."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.config import Input
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.outputs import Role
from streamdrift.sketches.bins import Bins, midranks
from streamdrift.wording import figures, listing

CELLS = 256  # As many as a byte can number.
STEPS = 8_192  # The fine scale on which the cells are cut: 32 steps a cell, on average.
# A move of this many steps counts as rounding. Near the centre it is under 1% of `spread`.
ROUNDING_STEPS = 32


@dataclass(frozen=True)
class NumberCells:
    """Cells that ascend with a number, cover every value, and hold about equally many rows."""

    centre: float = 0.0
    spread: float = 1.0
    """Where the reference's values lie, once stretched. The steps are finest there."""
    cells: Bins = field(default_factory=lambda: np.zeros(STEPS, np.uint8))
    """The cell of each step."""

    @classmethod
    def cut(cls, values: Floats, min_spread: float) -> Self:
        low, high = np.quantile(cls.stretch(values), [0.05, 0.95]) if len(values) else (-1, 1)
        scale = cls(float(low + high) / 2, max(float(high - low) / 2, min_spread))
        # A quarter of the weight is spread evenly, so values that the reference lacks get cells.
        rows = np.bincount(scale.step(values), minlength=STEPS) + max(len(values), 1) / (3 * STEPS)
        midrank = midranks(rows.astype(np.float64)) / rows.sum()
        return replace(scale, cells=(midrank * CELLS).astype(np.uint8))

    @staticmethod
    def stretch(values: Floats) -> Floats:
        """Map values onto the whole line of numbers. NaN becomes some number."""
        return np.where(np.isnan(values), 0.0, values)

    @staticmethod
    def unstretch(values: Floats) -> Floats:
        return values

    def cell(self, values: Floats) -> NDArray[np.intp]:
        return self.cells.take(self.step(values)).astype(np.intp)

    def step(self, values: Floats) -> NDArray[np.intp]:
        """Place each value on a fine scale by arithmetic, which is cheaper than any search."""
        distance = (self.stretch(values) - self.centre) / self.spread
        position = distance / (1 + np.abs(distance))
        return np.minimum(np.asarray((position + 1) * (STEPS / 2), np.intp), STEPS - 1)

    def bounds(self, first: int, stop: int) -> list[float]:
        """Return the lowest and highest value of the cells from `first` up to `stop`."""
        position = self.cells.searchsorted([first, stop]) / (STEPS / 2) - 1
        with np.errstate(divide="ignore"):
            distance = position / (1 - np.abs(position))
        bounds: list[float] = self.unstretch(self.centre + self.spread * distance).tolist()
        return bounds

    def neighbours(self) -> Ints:
        """Return two rows: the lowest and highest cell to which rounding may move each cell."""
        starts = self.cells.searchsorted(np.arange(CELLS + 1))
        steps = [starts[:-1] - ROUNDING_STEPS, starts[1:] - 1 + ROUNDING_STEPS]
        return self.cells.take(steps, mode="clip").astype(np.int64)


class Scale(NamedTuple):
    """One output that is tested: a number in its cells, or a class among the classes."""

    role: Role
    cells: NumberCells | tuple[str, ...]
    of_class: str | None = None
    """The class whose probability this is, if the score has one for each."""

    @property
    def size(self) -> int:
        return len(self.cells) if isinstance(self.cells, tuple) else CELLS

    def place(self, values: Floats) -> Ints:
        """Return each value's cell. A missing value is in the one after the last."""
        cells = values if isinstance(self.cells, tuple) else self.cells.cell(values)
        return np.where(np.isnan(values), self.size, cells).astype(np.int64)

    def neighbours(self) -> Ints:
        if isinstance(self.cells, tuple):
            return np.tile(np.arange(self.size), (2, 1))
        return self.cells.neighbours()

    def subject(self, source: Input) -> str:
        """Name the output, to begin a sentence."""
        if self.of_class is not None:
            return f"the probability of {self.of_class!r}"
        return f"the {self.role} {source.field(self.role)!r}"

    def describe_run(self, first: int, stop: int) -> str:
        """Say which values the cells from `first` up to `stop` hold."""
        if isinstance(self.cells, tuple):
            return listing(self.cells[first:stop], conjunction="or")
        low, high = bounds = self.cells.bounds(first, stop)
        if np.isinf(bounds).any():
            return f"above {figures(low)[0]}" if np.isinf(high) else f"below {figures(high)[0]}"
        return "between {} and {}".format(*figures(low, high))

    def describe_value(self, cell: int, mean: float | None) -> str:
        """Say what one cell holds. The `mean` of its rows, if known, is exact for a constant."""
        if isinstance(self.cells, tuple):
            return self.cells[cell]
        middle = sum(self.cells.bounds(cell, cell + 1)) / 2 if mean is None else mean
        return figures(middle)[0] if np.isfinite(middle) else self.describe_run(cell, cell + 1)
