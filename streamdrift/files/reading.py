"""Reading files and frames as batches."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.decoding.batches import reject_timeless, to_batch
from streamdrift.errors import InputError, suggest
from streamdrift.records.batch import Decoded


def _frames(sources: Any) -> Iterator[pl.DataFrame | list[bytes]]:
    if not isinstance(sources, list | tuple):
        frame = sources if isinstance(sources, pl.DataFrame) else pl.from_pandas(sources)
        yield from frame.iter_slices(50_000)
        return
    for path in map(Path, sources):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_dir() or path.suffix == ".parquet":
            yield from pl.read_parquet(path).iter_slices(50_000)
        elif "json" in path.name:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                while lines := file.readlines(1 << 20):
                    yield [line.strip() for line in lines]
        else:
            yield from pl.read_csv(path, infer_schema=False).iter_slices(50_000)


def read(sources: Any, input: Input, *, labelled: bool = False) -> Iterator[Decoded]:
    decoder = Decoder(input)
    for frame in _frames(sources):
        if isinstance(frame, list):
            yield decoder.decode(frame)
            continue
        for path in input.paths:
            if path not in frame.columns and (labelled or path != input.label):
                raise InputError(f"There is no column {path!r}.{suggest(path, frame.columns)}")
        absent = pl.Series([None] * len(frame))
        columns = {path: frame.get_column(path, default=absent) for path in input.paths}
        decoded = Decoded(len(frame), to_batch(columns, input), np.arange(len(frame)))
        yield reject_timeless(decoded, columns, input)


def events(sources: Any, input: Input) -> Iterator[list[bytes]]:
    for frame in _frames(sources):
        yield frame if isinstance(frame, list) else frame.write_ndjson().encode().splitlines()


def estimate_rows(sources: Any) -> int | None:
    return None if isinstance(sources, list | tuple) else len(sources)
