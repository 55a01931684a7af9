"""What the join keeps of a row and of a label, and how they are taken from decoded records."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.config import Monitor
from streamdrift.config.base import MILLISECOND
from streamdrift.labels.keys import keys_of
from streamdrift.labels.reading import settings_of
from streamdrift.records.batch import Decoded, Flags, Floats, Ints
from streamdrift.reference import Reference
from streamdrift.sketches.sample import Keys

# The types of the values that `Task.keep` gives, of which the last repeats, and then a label's.
# They are as narrow as leaves realized metrics as they are. Half precision holds 2,048 classes.
_TYPES = {
    "binary": (("<f2", "<f8"), "<f2"),
    "multiclass": (("<f2", "<f4"), "<f2"),
    "regression": (("<f8", "<f4"), "<f8"),
}
# Binning takes memory for each value, so a large batch is taken so many rows at a time.
_SLAB = 1 << 14


class PredictionRows(NamedTuple):
    """Rows of the input, without their features."""

    place: Ints
    """What decides a row's window: its event time, or under row-count windows its number."""
    key: Keys
    """0 for a row without an id."""
    time: Ints
    """The milliseconds from which `labels.within` counts."""
    first: NDArray[Any]
    rest: NDArray[Any]
    """These two hold the task's values, with the rows along the first axis."""

    @classmethod
    def of(cls, decoded: Decoded, monitor: Monitor, reference: Reference, before: int) -> Self:
        """Take at least one row. `before` is how many rows came before them."""
        batch = decoded.batch
        by_time = batch.time if monitor.window.every else None
        place = before + np.arange(len(batch)) if by_time is None else by_time
        assert batch.id is not None, "a monitor with late labels names an id"
        encoder, key = reference.encoder, keys_of(batch.id)
        starts = range(0, len(batch), _SLAB)
        slabs = (encoder.task.screen(batch[at : at + _SLAB])[0] for at in starts)
        kept = np.hstack([encoder.task.keep(it, encoder.binning.place(it).bins) for it in slabs])
        (first, rest), _ = _TYPES[encoder.task.name]
        return cls(
            place,
            key,
            prediction_times(decoded, monitor),
            kept[0].astype(first),
            kept[1:].T.astype(rest),
        )

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pick(self, rows: Flags | Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in self))  # type: ignore[arg-type]

    def to_records(self) -> NDArray[Any]:
        """Return all columns but `place` as one array of packed records."""
        columns = list(zip(self._fields, self, strict=True))[1:]
        records = np.empty(len(self.key), [(name, it.dtype, it.shape[1:]) for name, it in columns])
        for name, column in columns:
            records[name] = column
        return records


def prediction_times(decoded: Decoded, monitor: Monitor) -> Ints:
    """Return the milliseconds from which `within` counts, on the clock that labels are timed by.

    That is event time if labels have a timestamp, and else the time of the Kafka records.
    """
    times = decoded.batch.time
    if decoded.written is not None and not settings_of(monitor).timestamp:
        times = decoded.written[decoded.origin]
    return np.zeros(len(decoded.batch), np.int64) if times is None else times // MILLISECOND


def kept_values(records: NDArray[Any]) -> Floats:
    """Return what `Task.keep` gave for some packed records."""
    return np.vstack([records["first"], records["rest"].T], dtype=np.float64)


def label_type(reference: Reference) -> np.dtype[Any]:
    return np.dtype(_TYPES[reference.encoder.task.name][1])
