"""Places an embedding in a bin: by the region that it lies in, and by how novel it is.

A vector first becomes a *point* on the unit sphere. Its region is that of the nearest centre. Its
novelty is its distance from the nearest *prototype*, which is the mean of a few similar rows of the
reference. A new topic has no prototypes, so its rows land in the outer shells.

Prototypes are nearer to the rows that they came from than to any others. So there are two sets,
each from one half of the reference. A row of the reference is held to the other half's set, and a
later row to either, by its hash. Both then have the same distribution of novelty.

Points, centres and prototypes lie on a binary grid. Their float32 products and sums are therefore
exact, whichever rows share a batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamdrift.encoder.copula import on_grid
from streamdrift.records.batch import Flags, Floats
from streamdrift.records.embedding import EmbeddingColumn
from streamdrift.sketches.bins import BINS, MISSING, Bins, Singles
from streamdrift.sketches.regions import (
    FAR,
    FIRST_REGION,
    LARGE_NORM,
    SHELL_BOUNDS,
    SHELLS,
    SMALL_NORM,
)

POINT_GRID = 2_048  # A cosine is at most about 2²² steps of its grid, and float32 counts to 2²⁴.

FAULTS_PART = "embedding_faults"
"""The part of a summary that counts each embedding's `EmbeddingColumn.faults`."""

_BLOCK = 512  # Rows placed at a time, which keeps their cosines in the processor's cache.


def _weights() -> Floats:
    """Return a row's weight by its bin: 1 in the plain mean, and by its novelty in the other.

    On text, the squared rank of the novelty found a new topic sooner than the rank itself.
    """
    bounds = np.array([0, *SHELL_BOUNDS])
    ranks = np.resize((bounds[:-1] + bounds[1:]) / 2, BINS - FIRST_REGION)
    weights = np.array([np.ones(BINS), np.r_[np.ones(FIRST_REGION), on_grid(ranks**2, 64)]])
    weights[:, MISSING] = 0
    return weights


WEIGHTS = _weights()


@dataclass(frozen=True)
class Sphere:
    """Maps vectors to points, such that the reference spreads over the unit sphere."""

    mean: Floats
    """Of the reference's vectors at unit length. Many models leave all vectors in a narrow cone."""
    scale: Floats
    """Shrinks the dimensions that vary more than most, so that a few cannot decide all cosines."""
    height: float
    """A last coordinate that is added before normalizing. It keeps the distance from the mean."""

    def project(self, column: EmbeddingColumn) -> tuple[Singles, Floats]:
        """Return each row's point, and its vector's norm."""
        points = np.empty((len(column), len(self.mean) + 1))
        vectors = points[:, :-1]
        vectors[:] = column.at_width(len(self.mean))
        norms = np.sqrt(np.vecdot(vectors, vectors))
        vectors *= 1 / np.where(norms, norms, 1)[:, None]
        vectors -= self.mean
        vectors *= self.scale
        points[:, -1] = self.height
        points *= (POINT_GRID / np.sqrt(np.vecdot(points, points)))[:, None]
        return np.rint(points, out=points).astype(np.float32) / np.float32(POINT_GRID), norms


@dataclass(frozen=True)
class Regions:
    dimensions: int
    sphere: Sphere
    centres: NDArray[np.int16]
    """A point for each region, in steps of the grid."""
    prototypes: NDArray[np.int16]
    """The two sets, of shape (2, prototypes, coordinates)."""
    edges: Floats
    """The cosine with the nearest prototype at each shell's outer edge. They descend."""
    norms: Floats
    """The least and the greatest norm that is usual."""

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def width(self) -> int:
        """The numbers in a vector of the right length, once it is folded."""
        return len(self.sphere.mean)

    def place(self, column: EmbeddingColumn, sets: Flags, bins: Bins) -> Floats:
        """Write each row's bin into `bins`, and return the rows' `sums`.

        `sets` says which set of prototypes each row is held to.
        """
        total = np.zeros((len(WEIGHTS), self.centres.shape[1] + 1))
        for rows in blocks(len(column)):
            points, norms = self.sphere.project(column[rows])
            shells = np.searchsorted(-self.edges, -self.nearest(points, sets[rows]))
            found = FIRST_REGION + SHELLS * (points @ self._centres).argmax(axis=1) + shells
            found[shells == SHELLS] = FAR
            found[norms < self.norms[0]] = SMALL_NORM
            found[norms > self.norms[1]] = LARGE_NORM
            found[column.dimensions[rows] != self.dimensions] = MISSING
            bins[rows] = found
            total += _sums(points, bins[rows])
        return total

    def sums(self, column: EmbeddingColumn, bins: Bins) -> Floats:
        """Return a row for each of the `WEIGHTS`: the sum of the weighted points, and last the sum
        of their squared lengths."""
        parts = (_sums(self.sphere.project(column[at])[0], bins[at]) for at in blocks(len(bins)))
        return sum(parts, np.zeros((len(WEIGHTS), self.centres.shape[1] + 1)))

    def nearest(self, points: Singles, sets: Flags) -> Singles:
        """Return each point's cosine with the nearest prototype of its set."""
        cosines = np.empty(len(points), np.float32)
        for rows, prototypes in zip((~sets, sets), self._prototypes, strict=True):
            cosines[rows] = (points[rows] @ prototypes).max(axis=1)
        return cosines

    @cached_property
    def _centres(self) -> Singles:
        return np.ascontiguousarray(self.centres.T / POINT_GRID, np.float32)

    @cached_property
    def _prototypes(self) -> Singles:
        return np.ascontiguousarray(self.prototypes.mT / POINT_GRID, np.float32)


def sums_part(slot: int) -> str:
    """Name the part of a summary that holds an embedding's `Regions.sums`."""
    return f"embedding_sums.{slot}"


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, rows, _BLOCK))


def _sums(points: Singles, bins: Bins) -> Floats:
    weights = WEIGHTS[:, bins]
    return np.column_stack([weights @ points, weights**2 @ np.vecdot(points, points)])
