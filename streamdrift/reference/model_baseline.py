"""Fitting the model's baseline: its statistics in the reference's windows, and in random draws."""

import numpy as np

from streamdrift.baseline.model import (
    MIN_ROWS,
    MIN_WINDOWS,
    Bands,
    ModelBaseline,
    by_statistic,
    measure_statistics,
)
from streamdrift.config import Input
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Batch, Ints
from streamdrift.reference.periods import Periods
from streamdrift.sketches.bins import Bins

DRAWS = 64  # They give a statistic's noise to within a tenth.

# A draw is as large as a window, within these bounds. Fewer rows may lack a rare class.
_DRAWN_ROWS = (200, 4_000)
_MAX_WINDOWS = 400  # For the whole, and for all the segments together. They bound the fit's time.
_MIN_READ = 40


def fit_model_baseline(
    source: Input,
    encoder: Encoder,
    batch: Batch,
    bins: Bins,
    periods: Periods | None,
    segments: list[Ints | None],
) -> ModelBaseline | None:
    """`segments` holds each segment's rows. Returns None for a monitor that names no output."""
    if not batch.outputs:
        return None
    outputs, periods = batch.only_outputs(), periods or Periods.even(len(batch))

    def learn(rows: Ints, limit: int) -> Bands:
        own = periods.among(rows)
        if (own.rows >= MIN_ROWS).sum() < MIN_WINDOWS:
            own = Periods.even(len(rows))
        size = int(np.clip(np.median(own.rows), *_DRAWN_ROWS))
        runs = [rows[own[at]] for at in own.at_random(limit)]
        draws = np.random.default_rng(0).choice(rows, (DRAWS, size))
        windows, drawn = (
            [encoder.summarize_outputs(outputs[each], bins.take(each, axis=1)) for each in some]
            for some in (runs, draws)
        )
        noise = {
            name: float(np.sqrt(np.mean(counts * (values - values.mean()) ** 2)))
            for name, values, counts in by_statistic(
                measure_statistics(encoder.task, source, drawn)
            )
        }
        return Bands.learn(encoder.task, source, windows, noise)

    limit = max(_MAX_WINDOWS // max(len(segments), 1), _MIN_READ)
    return ModelBaseline(
        learn(np.arange(len(batch)), _MAX_WINDOWS),
        tuple(None if rows is None else learn(rows, limit) for rows in segments),
    )
