"""The Jensen-Shannon distance in base 2, from 0 to 1: √(½ KL(p ‖ m) + ½ KL(q ‖ m)), m = ½ (p + q).

Source: the definition of `scipy.spatial.distance.jensenshannon`.
"""

import numpy as np
import scipy

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats

_TWO_BITS = np.log(4)  # In nats. Dividing by it halves the sum, and turns it into bits.


@metric(
    "numeric",
    "categorical",
    "embedding",
    gauge="The feature's Jensen-Shannon distance from the reference.",
)
def jensen_shannon(data: Comparison) -> Floats:
    middle = (data.p + data.q) / 2
    nats = scipy.special.rel_entr(data.p, middle) + scipy.special.rel_entr(data.q, middle)
    distance: Floats = np.sqrt(np.minimum(np.maximum(nats.sum(axis=-1) / _TWO_BITS, 0), 1))
    return distance
