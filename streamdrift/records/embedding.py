"""A column of embeddings, which takes the same memory whatever their number of dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.wording import percent

MAX_DIMENSIONS = 4_096
MAX_WIDTH = 512
"""Longer vectors are folded to this width, which moves a cosine by about 1 / √512, or 0.04."""

# What stands in for the number of dimensions of a row without a vector.
ABSENT, UNREADABLE, ZERO = -1, -2, -3


@dataclass(frozen=True, slots=True, eq=False)
class EmbeddingColumn:
    dimensions: NDArray[np.int32]
    """How many numbers each row had, or `ABSENT`, `UNREADABLE` or `ZERO`."""
    vectors: NDArray[np.float32]
    """Of shape (rows, width). Zeros pad the shorter vectors, and fill the rows without one."""

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        width = max(part.vectors.shape[1] for part in parts)
        vectors = np.concatenate([part.at_width(width) for part in parts])
        return cls(np.concatenate([part.dimensions for part in parts]), vectors)

    def __len__(self) -> int:
        return len(self.dimensions)

    def __getitem__(self, rows: slice | NDArray[np.integer[Any]]) -> Self:
        return type(self)(self.dimensions[rows], self.vectors[rows])

    def at_width(self, width: int) -> NDArray[np.float32]:
        """Return the vectors, cut or padded."""
        lacking = width - self.vectors.shape[1]
        return (
            np.pad(self.vectors, ((0, 0), (0, lacking))) if lacking > 0 else self.vectors[:, :width]
        )

    def checksums(self) -> NDArray[np.uint64]:
        """Return a number for each row by which to sort or hash it. Padding does not change it."""
        sums: NDArray[np.uint64] = self.vectors.view(np.uint32).sum(axis=1, dtype=np.uint64)
        return sums

    def faults(self, dimensions: int) -> NDArray[np.bool_]:
        """Return three rows of flags: for a wrong length, all zeros, and an unreadable value."""
        found = self.dimensions
        return np.array([(found >= 0) & (found != dimensions), found == ZERO, found == UNREADABLE])


def describe_faults(shares: NDArray[np.float64], dimensions: int) -> str:
    """Put into words the share of the rows that have each of `EmbeddingColumn.faults`."""
    names = f"of another length than {dimensions:,}", "all zeros", "unreadable"
    named = zip(shares.tolist(), names, strict=True)
    return ", ".join(f"{percent(share)} {name}" for share, name in named if share)
