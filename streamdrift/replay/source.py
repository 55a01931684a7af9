"""Where a fit or a backtest gets its rows: files, a frame, or a range of the monitor's topic."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from streamdrift import files
from streamdrift.config import Monitor
from streamdrift.decoding import Decoder, RegistryUnavailable
from streamdrift.errors import ConfigError, InputError
from streamdrift.records.batch import Decoded, Ints
from streamdrift.records.controls import AnyControl, MuteSpan
from streamdrift.records.conventions import Conventions
from streamdrift.windows.cutting import check_partitions

# These are the seconds between tries to reach a schema registry. After the last, a run gives up.
_REGISTRY_WAITS = (0.5, 1, 2, 4)


@dataclass(frozen=True)
class TimeRange:
    """`[start, stop)` in event time. None leaves that side open."""

    start: int | None = None
    stop: int | None = None

    def __post_init__(self) -> None:
        if self.start is not None and self.stop is not None and self.start >= self.stop:
            raise ConfigError("The range is empty: --from must be before --to.")

    def select(self, decoded: Decoded) -> Decoded:
        """Drop the records that lie outside the range."""
        if self.start is None and self.stop is None:
            return decoded
        if (times := decoded.batch.time) is None:
            raise ConfigError("A range of a file needs each row's time. Set input.timestamp.")
        low = -(2**63) if self.start is None else self.start
        high = 2**63 - 1 if self.stop is None else self.stop
        if (inside := (times >= low) & (times < high)).all():
            return decoded
        # A record without a time counts as inside the range if it lies among rows that are.
        origin = decoded.origin[inside]
        among = range(origin[0], origin[-1]) if len(origin) else range(0)
        return replace(
            decoded,
            batch=decoded.batch[inside.nonzero()[0]],
            origin=origin,
            rejected=[each for each in decoded.rejected if each[0] in among],
            skipped=[each for each in decoded.skipped if each in among],
        )


@dataclass(frozen=True)
class RowSource:
    monitor: Monitor
    data: Any = None
    """Paths or a data frame. None is the monitor's topic."""
    time_range: TimeRange = TimeRange()
    on_progress: Callable[[int, int | None], None] = lambda done, total: None
    """It is called with the number of records read, and an estimate of their total."""
    conventions: Conventions = field(default_factory=Conventions)
    """The date order and decimal mark for ambiguous files. Unambiguous ones update it."""
    labels: Any = None
    """Paths or a data frame of late labels. None is the labels topic, for rows from a topic."""

    def read(self, *, labelled: bool = False) -> Iterator[tuple[int, Decoded]]:
        """Yield records with their partition, 0 for files. Some may lie outside the time range."""
        done, runs = 0, self._topic() if self.data is None else self._files(labelled)
        for partition, decoded, total in runs:
            yield partition, decoded
            done += decoded.records
            self.on_progress(done, total)

    def controls(self, fingerprint: str) -> tuple[list[AnyControl], dict[str, MuteSpan]]:
        """Return the accepts and mutes that a worker with this reference and window was given."""
        if self.data is not None:
            return [], {}
        from streamdrift.kafka.controls import read_controls

        return read_controls(self.monitor, fingerprint)

    def _files(self, labelled: bool) -> Iterator[tuple[int, Decoded, int | None]]:
        total = files.estimate_rows(self.data)
        for run in files.read(self.data, self.monitor.input, self.conventions, labelled=labelled):
            yield 0, run, total

    def _topic(self) -> Iterator[tuple[int, Decoded, int | None]]:
        from streamdrift.kafka.reading import TopicRange  # Work on files starts sooner without it.

        monitor, decoder = self.monitor, Decoder(self.monitor.input)
        with TopicRange(monitor, self.time_range.start, self.time_range.stop) as topic:
            check_partitions(monitor.window, monitor.input.topic, len(topic.partitions))
            for partition, values, times, _ in topic:
                decoded = _decode(decoder, values, times)
                yield partition, replace(decoded, written=times), topic.size


def no_rows(source: RowSource, reason: str | None) -> InputError:
    what = "The data" if source.data is not None else f"The topic {source.monitor.input.topic}"
    if reason is not None:
        return InputError(f"{what} has no usable row. The first was rejected: {reason}")
    if source.time_range != TimeRange():
        return InputError(f"{what} has no rows in that range. Widen --from and --to.")
    if where := source.monitor.input.where:
        fields = " and ".join(f"{path}: {', '.join(values)}" for path, values in where.items())
        return InputError(f"{what} has no rows that match input.where ({fields}).")
    return InputError(f"{what} has no rows.")


def _decode(decoder: Decoder, values: list[bytes | None], times: Ints | None) -> Decoded:
    for wait in _REGISTRY_WAITS:
        try:
            return decoder.decode(values, times)
        except RegistryUnavailable:
            time.sleep(wait)
    return decoder.decode(values, times)
