"""Which columns of a table to read, and in what types they are quickest to read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from streamdrift.config.input import Input
from streamdrift.errors import InputError
from streamdrift.files.names import match_columns

_VALUES_PER_CHUNK = 1 << 21  # 16 MiB as floats.
_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = 64, 1 << 16
_VALUES_PER_EMBEDDING = 1_024  # A chunk of the longest embeddings then takes 64 MiB.
_MAX_COLUMNS = 20_000  # Ten times the features of a monitor. Each costs polars some 10 kB.


@dataclass(frozen=True)
class Selection:
    """`floats` and `categories` are hints that speed a reader up. They change no value."""

    paths: Sequence[str]
    everything: bool = False
    """Whether to read the columns that no path names too."""
    floats: Collection[str] = ()
    """The paths that CSV may parse straight to floats."""
    categories: Collection[str] = ()
    """The paths that Parquet may leave dictionary-encoded."""
    embeddings: int = 0

    @classmethod
    def of(cls, input: Input, *, everything: bool = False) -> Self:
        values = set(input.paths) - set(input.time_paths)
        texts = {*input.categorical, input.segment_by, input.id, *input.where, *input.embeddings}
        texts |= set(input.outputs) - set(input.number_paths)
        floats = () if input.decimal == "," else values - texts
        categories = (
            () if everything else values - {*input.number_paths, input.score_array, input.id}
        )
        return cls(
            input.paths,
            everything,
            floats,
            set(categories) - set(input.embeddings),
            len(input.embeddings),
        )

    def choose(self, names: Sequence[str], source: str) -> dict[int, str]:
        """Return the positions of the columns to read, each with the name to give it."""
        chosen = {at: key for key, at in match_columns(self.paths, names, source).items()}
        if self.everything:
            if len(names) > _MAX_COLUMNS:
                raise InputError(
                    f"{source} has {len(names):,} columns, and at most {_MAX_COLUMNS:,} can be "
                    "surveyed or sent. Keep only the columns to be watched."
                )
            taken = set(chosen.values())
            for at, name in enumerate(names):
                if at not in chosen and name and name not in taken:
                    chosen[at] = name
                    taken.add(name)
        return dict(sorted(chosen.items()))

    def chunk_rows(self, columns: int, arrays: int) -> int:
        """Return how many rows to read at a time, given how many columns were chosen.

        `arrays` of them hold arrays. In a survey of all columns, any of those may be an embedding.
        """
        long = max(self.embeddings, arrays * self.everything)
        values = max(columns, len(self.paths), 1) + long * _VALUES_PER_EMBEDDING
        return min(_MAX_CHUNK_ROWS, max(_VALUES_PER_CHUNK // values, _MIN_CHUNK_ROWS))
