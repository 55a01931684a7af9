"""The bins of an embedding: regions of its space, each cut into shells from the core outwards."""

from collections.abc import Iterator

import numpy as np

from streamdrift.sketches.bins import BINS, Bins

# The first bins hold the rows that are unlike all of the reference, and those whose norm is.
FAR, SMALL_NORM, LARGE_NORM = range(3)
FIRST_REGION = 3

MAX_REGIONS = 14  # With one bar for the far rows and one for the norms, a histogram has 16.
SHELL_BOUNDS = (0.3, 0.5, 0.7, 0.85, 0.95, 0.997)
"""The share of the reference that lies within each shell's outer edge. Beyond the last is `FAR`."""
SHELLS = len(SHELL_BOUNDS)


def region_runs(regions: int, *, outer_only: bool) -> Iterator[tuple[int, int]]:
    """Yield the first bin, and the bin after the last, of each run of shells within a region.

    The bins outside all regions come first, a run each.
    """
    yield from ((at, at + 1) for at in range(FIRST_REGION))
    for core in range(FIRST_REGION, FIRST_REGION + regions * SHELLS, SHELLS):
        end = core + SHELLS
        for first in range(core, end):
            yield from ((first, stop) for stop in range(end if outer_only else first + 1, end + 1))


def region_groups(regions: int) -> Bins:
    """Return each bin's bar in a histogram, in the order of `group_names`."""
    groups = ((np.arange(BINS) - FIRST_REGION) // SHELLS).clip(0, regions - 1).astype(np.uint8)
    groups[[SMALL_NORM, LARGE_NORM]], groups[FAR] = regions, regions + 1
    return groups


def group_names(regions: int) -> list[str]:
    return [*(f"region {at + 1}" for at in range(regions)), "(unusual norm)", "(far from all)"]


def name_bins(first: int, last: int) -> str:
    """Name the regions that some consecutive bins touch."""
    low, high = (max(at - FIRST_REGION, 0) // SHELLS + 1 for at in (first, last))
    return f"region {low}" if low == high else f"regions {low} to {high}"
