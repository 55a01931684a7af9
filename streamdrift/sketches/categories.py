"""Bins for a categorical feature: one for each of the reference's commonest categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from streamdrift.sketches.bins import MISSING, Bins

MOST_CATEGORIES = 250

UNSEEN = 0
OTHER = 1
FIRST_CATEGORY = 2


@dataclass(frozen=True)
class Categories:
    names: tuple[str, ...]
    """By falling share of the reference."""
    pooled: int
    """How many rarer ones share the bin `OTHER`. If any do, new values cannot be told from them."""

    @classmethod
    def fit(cls, values: pl.Series, most: int = MOST_CATEGORIES, fewest_rows: int = 1) -> Self:
        counts = values.drop_nulls().rename("name").value_counts(name="rows")
        ranked = counts.sort("rows", "name", descending=[True, False])
        names = ranked.filter(pl.col("rows") >= fewest_rows)["name"].head(most)
        return cls(tuple(names), len(counts) - len(names))

    @property
    def size(self) -> int:
        """The number of bins in use."""
        return FIRST_CATEGORY + len(self.names)

    def place(self, values: pl.Series) -> Bins:
        codes = values.cast(self._enum, strict=False).to_physical()
        if not codes.has_nulls():
            return np.asarray(codes.to_numpy() + FIRST_CATEGORY, np.uint8)
        # A byte wraps round, so the last two codes become the first two bins.
        stranger = (OTHER if self.pooled else UNSEEN) - FIRST_CATEGORY
        bins = np.asarray(codes.fill_null(stranger % 256).to_numpy() + FIRST_CATEGORY, np.uint8)
        if values.has_nulls():
            bins[values.is_null().to_numpy()] = MISSING
        return bins

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.names)
