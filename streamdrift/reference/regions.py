"""Fitting an embedding's regions, prototypes and shells. `encoder.regions` says what they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize

from streamdrift.baseline.embeddings import EmbeddingBaseline
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.encoder.regions import POINT_GRID, WEIGHTS, Regions, Sphere, blocks
from streamdrift.errors import InputError
from streamdrift.records.batch import Flags, Ints
from streamdrift.records.embedding import (
    ABSENT,
    MAX_DIMENSIONS,
    MAX_WIDTH,
    UNREADABLE,
    EmbeddingColumn,
)
from streamdrift.sketches.bins import MISSING, Bins, Singles
from streamdrift.sketches.regions import MAX_REGIONS, SHELL_BOUNDS

MAX_SAMPLE = 16_384  # Rows that are learned from: eight for each prototype.

_MIN_MEMBERS = 5  # Each stored point is the mean of at least this many rows, so none is a raw row.
# In each set. On text, 1,024 found a new topic at a tenth less than 256 did, for 6 µs an event.
_MAX_PROTOTYPES = 1_024
_ROWS_PER_PROTOTYPE = 4
_ROWS_PER_REGION = 25
_PROTOTYPE_ROUNDS, _REGION_ROUNDS = 3, 20  # Of k-means. Clusters of four rows settle at once.
# The set that each eighth of the reference is held to. Long stretches keep a burst of similar rows
# from vouching for itself, and the Thue-Morse order follows neither a trend nor a daily cycle.
_SETS = np.array([0, 1, 1, 0, 1, 0, 0, 1], bool)
_HEIGHT, _MIN_HEIGHT = 0.2, 0.02  # A share of the rows' spread, and a least value above rounding.
# Edges keep clear of the reference's values, so that rounding moves no repeated vector across one.
_COSINE_MARGIN, _NORM_MARGIN = 0.002, 1.05
_NORM_TAIL = 0.001


def fit_regions(name: str, column: EmbeddingColumn) -> tuple[Regions, Flags]:
    """Return an embedding's regions, and the set of prototypes that each row is held to."""
    dimensions = _usual_dimensions(name, column)
    usable = np.flatnonzero(column.dimensions == dimensions)
    sets = np.zeros(len(column), bool)
    sets[usable] = _SETS[np.arange(len(usable)) * len(_SETS) // len(usable)]
    chosen = _choose_sample(usable)
    sphere = _fit_sphere(column[chosen].at_width(min(dimensions, MAX_WIDTH)))
    points, norms = sphere.project(column[chosen])

    # Centres fit their own rows best, so only a quarter of the rows are shown to them.
    shown = points[: max(len(points) // 4, _MIN_MEMBERS)]
    count = int(np.clip(len(shown) // _ROWS_PER_REGION, 1, MAX_REGIONS))
    centres = _cluster(shown, kmeans_plusplus(shown, count, random_state=0)[0], _REGION_ROUNDS)
    halves = points[sets[chosen]], points[~sets[chosen]]
    count = min(min(map(len, halves)) // _ROWS_PER_PROTOTYPE, _MAX_PROTOTYPES)
    prototypes = np.array([_cluster(half, half[:count], _PROTOTYPE_ROUNDS) for half in halves])
    usual = np.quantile(norms, [_NORM_TAIL, 1 - _NORM_TAIL]) * [1 / _NORM_MARGIN, _NORM_MARGIN]
    regions = Regions(dimensions, sphere, _in_order(centres), prototypes, np.empty(0), usual)

    cosines = [regions.nearest(points[rows], sets[chosen[rows]]) for rows in blocks(len(points))]
    edges = np.quantile(np.concatenate(cosines), 1 - np.array(SHELL_BOUNDS)) - _COSINE_MARGIN
    return replace(regions, edges=edges), sets


@dataclass(frozen=True)
class EmbeddingFit:
    """One embedding in the reference's rows, from which its baseline is learned."""

    regions: Regions
    column: EmbeddingColumn
    bins: Bins

    def independent(self) -> EmbeddingBaseline:
        """Return the baseline that would hold if the rows were independent."""
        usable = np.flatnonzero(self.bins != MISSING)
        chosen = _choose_sample(usable)
        points = self.regions.sphere.project(self.column[chosen])[0]
        weighted = (points * weights[:, None] for weights in WEIGHTS[:, self.bins[chosen]])
        eigenvalues = np.array([np.linalg.eigvalsh(np.cov(each.T)) for each in weighted]).clip(0)
        sums = self.regions.sums(self.column, self.bins)
        return EmbeddingBaseline(
            sums, float(len(usable)), eigenvalues, *np.zeros((3, len(WEIGHTS)))
        )

    def widen(self, baseline: EmbeddingBaseline, windows: Sequence[slice]) -> EmbeddingBaseline:
        sums = [self.regions.sums(self.column[each], self.bins[each]) for each in windows]
        rows = [np.count_nonzero(self.bins[each] != MISSING) for each in windows]
        return baseline.allow_for(np.array(sums), np.array(rows, np.float64)[:, None])


def _choose_sample(rows: Ints) -> Ints:
    """Return at most `MAX_SAMPLE` of the rows, in random order."""
    return np.random.default_rng(0).permutation(rows)[:MAX_SAMPLE]


def _usual_dimensions(name: str, column: EmbeddingColumn) -> int:
    """Return the commonest length, or refuse a column that holds too few vectors of it."""
    lengths, counts = np.unique(column.dimensions[column.dimensions > 0], return_counts=True)
    dimensions, rows = (int(lengths[counts.argmax()]), counts.max()) if len(counts) else (0, 0)
    present = np.count_nonzero(column.dimensions != ABSENT)
    if dimensions > MAX_DIMENSIONS:
        problem = f"has {dimensions:,} dimensions, over the limit of {MAX_DIMENSIONS:,}. Shorten it"
    elif 2 * np.count_nonzero(column.dimensions == UNREADABLE) > present:
        problem = "is mostly not a flat array of finite numbers. Write it like [0.12, -0.5, 0.03]"
    elif 2 * rows < counts.sum():
        problem = (
            f"has no usual length: its arrays hold {lengths[0]:,} to {lengths[-1]:,} numbers. "
            "Fit on vectors of one model"
        )
    elif rows < MIN_ROWS:
        problem = (
            f"is usable in {rows} rows of the reference, and needs {MIN_ROWS}: the others lack it, "
            "or are all zeros. Fit on a period that has it, or remove it from the monitor"
        )
    else:
        return dimensions
    raise InputError(f"The embedding {name!r} {problem}.")


def _fit_sphere(vectors: Singles) -> Sphere:
    unit = vectors.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    variances = unit.var(axis=0)
    kept = np.minimum(variances, variances.mean())
    scale = np.sqrt(np.divide(kept, variances, out=np.ones(len(kept)), where=kept < variances))
    return Sphere(unit.mean(axis=0), scale, max(_HEIGHT * float(np.sqrt(kept.sum())), _MIN_HEIGHT))


def _cluster(points: Singles, centres: Singles, rounds: int) -> NDArray[np.int16]:
    """Run spherical k-means. A cluster that ends too small takes in its nearest points."""
    for _ in range(rounds):
        labels = (points @ centres.T).argmax(axis=1)
        entries = np.ones(len(points), np.float32), (labels, np.arange(len(points)))
        sums = sparse.csr_array(entries, (len(centres), len(points))) @ points
        sizes = np.bincount(labels, minlength=len(centres))
        centres = normalize(np.where(sizes[:, None], sums, centres))
    small = np.flatnonzero(sizes < _MIN_MEMBERS)
    nearest = np.argpartition(centres[small] @ points.T, -_MIN_MEMBERS)[:, -_MIN_MEMBERS:]
    sums[small] = points[nearest].sum(axis=1)
    return np.asarray(np.rint(normalize(sums) * POINT_GRID), np.int16)


def _in_order(centres: NDArray[np.int16]) -> NDArray[np.int16]:
    """Sort centres along their first principal component, so that neighbouring bins are alike."""
    centres = np.unique(centres, axis=0)
    along = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[0][:, 0]
    return centres[along.argsort(kind="stable")]
