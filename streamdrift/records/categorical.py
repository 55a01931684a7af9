"""A dictionary-encoded column of categories, so that no later step hashes a text for each row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class CategoricalColumn:
    """Row i holds `texts[codes[i]]`, which is None if missing. Texts may repeat, or go unused."""

    texts: Sequence[str | None]
    codes: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, texts: Sequence[str | None] | pl.Series) -> Self:
        """Take each row's text, from a list or from a series of strings or enums."""
        if not isinstance(texts, pl.Series):
            return cls(texts, np.arange(len(texts)))
        kind = texts.dtype
        if not isinstance(kind, pl.Enum) or len(kind.categories) > len(texts):
            texts = texts.cast(pl.String)
            texts = texts.cast(kind := pl.Enum(texts.unique().drop_nulls()))
        distinct, codes = kind.categories, texts.to_physical()
        if codes.has_nulls():
            codes = codes.fill_null(len(distinct))
        return cls([*distinct.to_list(), None], codes.to_numpy().astype(np.int32))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join columns, keeping each text once."""
        distinct: defaultdict[str | None, int] = defaultdict(count().__next__)
        texts = chain.from_iterable(part.texts for part in parts)
        recoded = np.fromiter(map(distinct.__getitem__, texts), np.int32)
        starts = accumulate((len(part.texts) for part in parts[:-1]), initial=0)
        codes = [
            recoded[start:].take(part.codes) for start, part in zip(starts, parts, strict=True)
        ]
        return cls(list(distinct), np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str | None]:
        return map(self.texts.__getitem__, self.codes.tolist())

    def __getitem__(self, rows: slice | NDArray[np.integer[Any]]) -> Self:
        part = type(self)(self.texts, self.codes[rows])
        # A small slice gets its own texts, so that it neither keeps nor iterates over all of them.
        return self.of(list(part)) if len(part) < len(part.texts) else part

    def to_series(self) -> pl.Series:
        return pl.Series(self.texts, dtype=pl.String).gather(self.codes)
