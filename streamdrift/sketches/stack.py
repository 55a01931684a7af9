"""Many windows side by side, so that one numpy call measures them all."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from streamdrift.sketches.bins import MISSING
from streamdrift.sketches.sketch import Sketch
from streamdrift.sketches.summary import Parts, Summary


class SummaryStack:
    """The fields of `Sketch`, and the summaries' parts, with a first axis over the windows."""

    def __init__(self, sketches: Sequence[Sketch], summaries: Sequence[Summary] = ()) -> None:
        """A stack of one segment's sketches has no summaries, and so no parts or samples."""
        self.summaries = summaries
        self.counts = np.array([each.counts for each in sketches])
        self.scores = np.array([each.scores for each in sketches])
        self.squares = np.array([each.squares for each in sketches])
        self.products = np.array([each.products for each in sketches])
        self.errors = np.array([each.errors for each in sketches])
        self.rows = np.array([[each.rows] for each in sketches])
        """A column, so that it broadcasts over features and tests."""
        self.present = self.rows - self.counts[..., MISSING]

    @classmethod
    def of(cls, summaries: Sequence[Summary]) -> Self:
        return cls([each.whole for each in summaries], summaries)

    def discounted(self) -> Self:
        """Return the stack of the same windows, with each one's duplicates discounted."""
        if all(each.effective_rows == each.rows for each in self.summaries):
            return self
        return self.of([each.discounted() for each in self.summaries])

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def parts(self) -> Parts:
        parts = [each.parts for each in self.summaries]
        return {name: np.array([each[name] for each in parts]) for name in parts[0]}
