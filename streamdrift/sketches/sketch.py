"""The sums that the mean tests need of a window's rows, or of one segment's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import MISSING


@dataclass(frozen=True)
class Sketch:
    """Sums over the rows. `a` stands for a row's normal scores, with missing ones drawn."""

    counts: Ints
    """The rows in each bin of each feature."""
    scores: Floats
    """Σ a, for each feature."""
    squares: Floats
    """Σ a², for each feature."""
    products: Floats
    """Σ aᵢaⱼ, for each pair of features that the reference follows."""
    residuals: Floats
    """Each feature's part of the squared reconstruction errors."""
    errors: Floats
    """The reconstruction errors, and the same weighted towards the smallest components."""

    @cached_property
    def rows(self) -> int:
        """A whole number, unless the sketch has been scaled."""
        rows: int = self.counts[0].sum().item()
        return rows

    @cached_property
    def present(self) -> Ints:
        """The rows in which each feature is not missing."""
        return self.rows - self.counts[:, MISSING]

    def scaled(self, factor: float) -> Self:
        return type(self)(*(getattr(self, name) * factor for name in self.__dataclass_fields__))

    @classmethod
    def total(cls, sketches: Sequence[Self]) -> Self:
        parts = ([getattr(each, name) for each in sketches] for name in cls.__dataclass_fields__)
        return cls(*(reduce(np.add, part) for part in parts))
