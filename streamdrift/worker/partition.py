"""One input partition on this worker: its summarizer, and the proof that it is idle."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import Message as Record

from streamdrift.engine import Message, Rejection, Summarizer
from streamdrift.records.batch import Decoded


class Partition:
    """A quiet partition is reported only with a fresh answer from its broker behind it.

    After a freeze or in an outage nothing arrives either, and to take that for idleness would seal
    windows without the partition's backlog.
    """

    def __init__(self, summarizer: Summarizer, idle: int) -> None:
        self.summarizer = summarizer
        self._idle = idle
        self._active: int | None = None
        self._probe: tuple[int, Future[Any]] | None = None
        self._probe_offset = 0

    def feed(self, decoded: Decoded, records: list[Record]) -> list[Rejection]:
        used = self.summarizer.accounting.used
        rejections = self.summarizer.feed(decoded, _Offsets(records))
        if self.summarizer.accounting.used > used:
            self._active = self._probe = None
        return rejections

    def pass_to(self, offset: int) -> None:
        """Move over offsets that hold no record to read."""
        self.summarizer.offset = max(self.summarizer.offset, offset)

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

    def report(self, now: int, partitions: int) -> list[Message]:
        if self._probe is not None and self._probe[1].done():
            asked_at, end = self._probe
            if end.exception() is not None:
                self._probe = None
            elif self.summarizer.offset >= end.result().offset:
                self._probe = None
                return self.summarizer.report(asked_at, partitions=partitions, caught_up=True)
        if self._is_quiet(now):
            return []
        self._active = self._active or now
        return self.summarizer.report(now, partitions=partitions, caught_up=False)

    def _is_quiet(self, now: int) -> bool:
        return self._active is not None and now - self._active >= self._idle


class _Offsets(Sequence[int]):
    """The summarizer looks at so few offsets that it is not worth fetching them all."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, at: Any) -> Any:
        return self._records[at].offset()
