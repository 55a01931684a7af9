"""Telling an embedding, which is one feature, from an array whose items are features."""

import math
import re
from typing import Any

import numpy as np
import polars as pl

from streamdrift.decoding.columns import Column
from streamdrift.decoding.embeddings import read_embeddings
from streamdrift.files.proposal.fields import snake_case
from streamdrift.records.embedding import MAX_DIMENSIONS, MAX_WIDTH

# These are rules of thumb. Few models give fewer than 64 dimensions, and few tables have that many
# features that are all fractions on one scale. A telling name lowers the bar.
_MIN_DIMENSIONS, _MIN_DIMENSIONS_IF_NAMED = 64, 8
_MAX_SCALE_RATIO = 10
_NAME = re.compile(r"(.+_)?(emb|embed|embeddings?)(_.+)?")
_SAMPLE_SIZE = 200


def is_embedding(path: str, column: Column) -> bool:
    values = _arrays(column)
    if not len(values):
        return False
    sample = read_embeddings(values)
    lengths, counts = np.unique(sample.dimensions, return_counts=True)
    dimensions = int(lengths[counts.argmax()])
    if (
        2 * counts.max() <= len(values)
        or not _MIN_DIMENSIONS_IF_NAMED <= dimensions <= MAX_DIMENSIONS
    ):
        return False
    if _is_named(path):
        return True
    vectors = sample.vectors[sample.dimensions == dimensions, : min(dimensions, MAX_WIDTH)]
    vectors = vectors.astype(np.float64)
    are_probabilities = vectors.min() >= 0 and np.allclose(vectors.sum(axis=1), 1, atol=0.01)
    narrow, wide = np.quantile(np.sqrt(np.square(vectors).mean(axis=0)), [0.1, 0.9])
    has_fractions = (vectors != vectors.round()).any(axis=0).mean() > 0.9
    is_alike = has_fractions and wide <= _MAX_SCALE_RATIO * narrow
    return bool(dimensions >= _MIN_DIMENSIONS and is_alike and not are_probabilities)


def is_plainly_embedding(name: str, array: list[Any]) -> bool:
    """Tell from one event whether an array is an embedding, and not a column of a batch."""
    if len(array) < _MIN_DIMENSIONS_IF_NAMED or not set(map(type, array)) <= {float, int}:
        return False
    if _is_named(name):
        return True
    may_be_unit = len(array) >= _MIN_DIMENSIONS and max(map(abs, array)) < 1
    return may_be_unit and math.isclose(math.hypot(*array), 1, abs_tol=0.01)


def _is_named(path: str) -> bool:
    return bool(_NAME.fullmatch(snake_case(path)))


def _arrays(column: Column) -> Column:
    """Return the first values that are present, or none if all are too short for an embedding."""
    if isinstance(column, list):
        values = [value for value in column if value is not None][:_SAMPLE_SIZE]
    elif column.dtype in (pl.String, pl.List, pl.Array):
        values = column.drop_nulls().head(_SAMPLE_SIZE).to_list()
    else:
        return []
    items = (
        each.count(",") + each.count(" ") + 1 if isinstance(each, str) else len(each)
        for each in values
        if isinstance(each, list | tuple | str)
    )
    return values if max(items, default=0) >= _MIN_DIMENSIONS_IF_NAMED else []
