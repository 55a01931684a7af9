"""Embeddings of made-up topics, which overlap as those of real texts do."""

import numpy as np
import polars as pl

TOPICS = 12
NEW = TOPICS  # The topic that no reference has.


def vectors(seed, rows, new=0.0, dimensions=96, mix=None):
    """Return unit vectors. The first `new` share of them are of the new topic."""
    common, *centres = np.random.default_rng(dimensions).standard_normal((TOPICS + 2, dimensions))
    rng = np.random.default_rng(seed)
    topics = rng.choice(TOPICS, rows, p=mix)
    topics[: round(new * rows)] = NEW
    points = common + 0.6 * np.array(centres)[topics] + rng.standard_normal((rows, dimensions))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


def table(matrix, first_second=0):
    """Return a row a second, whose id is its number."""
    numbers = np.arange(len(matrix))
    times = pl.Series((first_second + numbers) * 1_000_000).cast(pl.Datetime("us", "UTC"))
    ids = [f"row-{at}" for at in numbers]
    return pl.DataFrame({"time": times, "request_id": ids, "text_vector": matrix})
