"""The join's keys: a 64-bit hash of each id.

Keys are stored for weeks, so the hash must never change. polars' own may, with any release. Among
5 million ids, the chance that any two share a key is under one in a million.
"""

import numpy as np
import polars as pl

from streamdrift.records.batch import Flags
from streamdrift.sketches.sample import Keys, scramble

_WORD = 8


def keys_of(ids: pl.Series) -> Keys:
    """Return the key of each id, and 0 where there is none."""
    keys = np.zeros(len(ids), np.uint64)
    if ids.count():
        keys[ids.is_not_null().to_numpy()] = _hash(ids.drop_nulls())
    return keys


def _hash(ids: pl.Series) -> Keys:
    sizes = ids.str.len_bytes().cast(pl.Int64)
    padded = ids.str.pad_end(ids.str.len_chars() + -sizes % _WORD, "\0")
    words = np.frombuffer(padded.str.join().item().encode(), "<u8")
    counts = -(-sizes.to_numpy() // _WORD)
    starts = counts.cumsum() - counts
    places = np.arange(len(words)) - starts.repeat(counts)
    mixed = scramble(words ^ scramble(places.view(np.uint64)))
    return scramble(np.add.reduceat(mixed, starts) + sizes.to_numpy().view(np.uint64))


def are_among(keys: Keys, ascending: Keys) -> Flags:
    found: Flags = ascending.searchsorted(keys, "right") > ascending.searchsorted(keys)
    return found


def in_sample(keys: Keys, halvings: int) -> Flags:
    """Say which keys lie in the sample of one in 2^halvings. Each sample holds all smaller ones."""
    kept: Flags = keys & np.uint64((1 << halvings) - 1) == 0
    return kept
