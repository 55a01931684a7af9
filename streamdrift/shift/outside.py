"""Which values lie outside the reference, where whatever is estimated is an extrapolation."""

import numpy as np

from streamdrift.records.batch import Flags, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import MISSING


def within_reference(schema: FeatureSchema, counts: Ints) -> Flags:
    """Say which bins hold rows of the reference, or for a number lie between two that do."""
    inside = counts > 0
    numbers = schema.select("numeric"), slice(MISSING)
    above = np.logical_or.accumulate(inside[numbers], axis=1)
    below = np.logical_or.accumulate(inside[numbers][:, ::-1], axis=1)[:, ::-1]
    inside[numbers] = above & below
    return inside
