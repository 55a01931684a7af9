"""One input partition on this worker: its summarizer, and the proof that it is idle."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import Message as Record

from streamdrift.config.base import MILLISECOND
from streamdrift.engine import Rejection, Report, Summarizer
from streamdrift.records.batch import Decoded
from streamdrift.records.reasons import count_kinds


class Partition:
    """A quiet partition is reported only with a fresh answer from its broker behind it.

    After a freeze or in an outage nothing arrives either, and to take that for idleness would
    publish windows without the partition's backlog.
    """

    def __init__(self, summarizer: Summarizer, idle: int) -> None:
        self.summarizer = summarizer
        self._idle = idle
        self._active: int | None = None
        self._probe: tuple[int, Future[Any]] | None = None
        self._probe_offset = self._last_run = 0
        self.lag: int | None = None
        """Offsets yet to be read, as of the last fetch."""
        self.reasons: dict[str, int] = {}

    def feed(self, decoded: Decoded, records: list[Record], now: int) -> list[Rejection]:
        self._last_run = len(records)
        late = self.summarizer.accounting.late
        offsets, times = _Field(records, Record.offset), _Field(records, _timestamp)
        rejections = self.summarizer.feed(decoded, offsets, times, now)
        count_kinds(self.reasons, Counter(reason for _, reason in decoded.rejected))
        if len(decoded.batch) > self.summarizer.accounting.late - late:
            self._active = self._probe = None
        return rejections

    def wants_probe(self, now: int) -> bool:
        return self._probe is None and self._is_quiet(now)

    def probe(self, asked_at: int, end: Future[Any]) -> None:
        """Take the answer to come, of where the partition ended at `asked_at` or later."""
        self._probe = asked_at, end
        self._probe_offset = self.summarizer.offset

    def waited(self, now: int) -> int:
        """Return for how long records that are known to be there have failed to come."""
        if self._probe is None or self._probe_offset != self.summarizer.offset:
            return 0
        return now - self._probe[0]

    def report(self, now: int, *, crowded: bool = False) -> Report | None:
        if self._probe is not None and self._probe[1].done():
            asked_at, end = self._probe
            if end.exception() is not None:
                self._probe = None
            elif self.summarizer.offset >= end.result().offset:
                self._probe = None
                return self.summarizer.report(asked_at, caught_up=True)
        if self._is_quiet(now):
            return None
        self._active = self._active or now
        # A busy partition always lags by what came during the last batch or two.
        keeps_up = self.lag is not None and self.lag <= 2 * self._last_run
        return self.summarizer.report(now, caught_up=False, keeps_up=keeps_up, crowded=crowded)

    def _is_quiet(self, now: int) -> bool:
        return self._active is not None and now - self._active >= self._idle


class _Field(Sequence[int]):
    """One field of each record. The summarizer looks at so few that they are fetched on demand."""

    def __init__(self, records: list[Record], get: Callable[[Record], Any]) -> None:
        self._records = records
        self._get = get

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, at: Any) -> Any:
        return self._get(self._records[at])


def _timestamp(record: Record) -> int:
    return record.timestamp()[1] * MILLISECOND
