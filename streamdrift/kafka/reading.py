"""Reading what is on a topic now, from start to end, without joining a consumer group."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Self, cast

from confluent_kafka import KafkaError, Message

from streamdrift.config import Monitor
from streamdrift.config.base import MILLISECOND
from streamdrift.errors import StreamdriftError
from streamdrift.kafka import columns
from streamdrift.kafka.clients import TIMEOUT, Cluster
from streamdrift.kafka.embedded import is_embedded
from streamdrift.kafka.reader import Fetched, TopicReader
from streamdrift.kafka.topics import existing_partitions, input_topic
from streamdrift.records.batch import Ints

_BATCH = 5_000  # Many more would fall out of the processor's cache while they are decoded.
_PATIENCE = 60.0  # Seconds without progress: long enough for a broker to restart.

# A partition has left a range of time after so many records in a row beyond it and its horizon.
# The first such record proves nothing: it may come from a stray clock.
_WELL_PAST = 50_000

# The client reports these and reads on, past the records that it could not make out.
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)

# The timestamps that stand for a partition's two ends in Kafka's ListOffsets request.
EARLIEST = -2
LATEST = -1


class Scan(TopicReader):
    """Chosen offsets of a topic's partitions. `spans` holds them all until it is narrowed."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.partitions = existing_partitions(cluster, topic)
        super().__init__(
            cluster, topic, {"fetch.wait.max.ms": 20}, past_retention="error", patient=False
        )
        self._unfinished = set(self.partitions)
        try:
            first, end = self.offsets_at(EARLIEST), self.offsets_at(LATEST)
        except StreamdriftError:
            self.close()
            raise
        self.spans = {number: range(first[number], end[number]) for number in self.partitions}

    def offsets_at(self, milliseconds: int) -> dict[int, int]:
        """Return each partition's first offset at or after a time, or -1 if it has none."""
        asked = self.places(dict.fromkeys(self.partitions, milliseconds))
        with self.cluster.explaining(self.doing):
            found = self.consumer.offsets_for_times(asked, TIMEOUT)
        for answer in found:
            if answer.error:
                raise self.cluster.explain(answer.error, self.doing)
        return {answer.partition: answer.offset for answer in found}

    def finish(self, partition: int) -> None:
        """Read no more of a partition."""
        self.pause([partition])
        self._unfinished.discard(partition)

    def __iter__(self) -> Iterator[tuple[int, list[Message], bool]]:
        """Yield a partition, some of its records, and whether they are its last."""
        starts = {number: span.start for number, span in self.spans.items() if span}
        self.assign(starts)
        for number in sorted(self._unfinished - starts.keys()):
            self._unfinished.remove(number)
            yield number, [], True
        while self._unfinished:
            fetched = self._fetch_next()
            ended, groups = fetched.ends.keys(), columns.by_partition(fetched.records)
            for number in sorted(self._unfinished & (ended | groups.keys())):
                run, stop = groups.get(number, []), self.spans[number].stop
                # The last offsets may hold no record, so the end of the log counts as well.
                finished = number in ended or cast(int, run[-1].offset()) + 1 >= stop
                if finished:
                    del run[columns.offsets(run).searchsorted(stop) :]
                    self.finish(number)
                yield number, run, finished

    def _fetch_next(self) -> Fetched:
        if not (fetched := self.fetch_within(_BATCH, _PATIENCE, step=0.005)):
            raise StreamdriftError(
                f"Cannot {self.doing}: {self.cluster.servers} has sent nothing for "
                f"{_PATIENCE:.0f} s. Check that the brokers are up."
            )
        if fetched.failed(KafkaError._AUTO_OFFSET_RESET):
            raise StreamdriftError(
                f"Cannot {self.doing}: retention deleted records before they were read. "
                "Try again, or start later in the topic."
            )
        for number, error in fetched.failed(*_UNREADABLE).items():
            raise StreamdriftError(
                f"Cannot {self.doing}: {error.str()}. Partition {number} holds a damaged batch, "
                "so start later in the topic."
            )
        return fetched


class TopicRange:
    """A monitor's input topic, up to where it ends when the `with` block begins.

    `start` and `stop` are microseconds. They only save reading, and only where the monitor goes by
    the records' own time: the caller still filters rows by their time.
    """

    def __init__(self, monitor: Monitor, start: int | None = None, stop: int | None = None) -> None:
        self._monitor = monitor
        self._by_record_time = monitor.input.timestamp is None
        self._start, self._stop = start, stop

    def __enter__(self) -> Self:
        topic = input_topic(self._monitor)
        cluster = Cluster.of(self._monitor)
        self._scan = Scan(cluster, topic)
        if self._start is not None and self._by_record_time and not is_embedded(cluster):
            self._skip_to(self._start)
        self.partitions = self._scan.partitions
        self.size = sum(map(len, self._scan.spans.values()))
        """About how many records there are: offsets can have gaps."""
        return self

    def __exit__(self, *_: object) -> None:
        self._scan.close()

    def __iter__(self) -> Iterator[tuple[int, list[bytes | None], Ints | None, bool]]:
        """Yield a partition, records' values and times, and whether they are its last."""
        beyond = dict.fromkeys(self.partitions, 0)
        for partition, records, finished in self._scan:
            timed = self._by_record_time or self._monitor.labels is not None
            times = columns.times(records) if timed else None
            if times is not None and self._by_record_time and self._stop is not None:
                within = times < self._stop + self._monitor.window.effective_horizon
                beyond[partition] = 0 if within.any() else beyond[partition] + len(times)
                if beyond[partition] >= _WELL_PAST:
                    self._scan.finish(partition)
                    finished = True
            values = columns.values(records, schema_ids=bool(self._monitor.input.registry))
            yield partition, values, times, finished

    def _skip_to(self, start: int) -> None:
        spans = self._scan.spans
        for number, first in self._scan.offsets_at(max(start // MILLISECOND, 0)).items():
            spans[number] = range(first, spans[number].stop) if first >= 0 else range(0)


def sample_topic(
    properties: Mapping[str, str], topic: str, limit: int, *, schema_ids: bool = False
) -> list[tuple[bytes | None, int]]:
    """Return the value and time (microseconds) of up to `limit` of a topic's newest records."""
    with closing(Scan(Cluster(properties), topic)) as scan:
        # The shortest partitions go first, and leave what they cannot use to the longer ones.
        for done, number in enumerate(sorted(scan.spans, key=lambda at: len(scan.spans[at]))):
            span = scan.spans[number]
            share = min(len(span), limit // (len(scan.spans) - done))
            scan.spans[number] = span[len(span) - share :]
            limit -= share
        records = [record for _, run, _ in scan for record in run]
    values = columns.values(records, schema_ids=schema_ids)
    sample = zip(values, columns.times(records).tolist(), strict=True)
    return sorted(sample, key=lambda record: record[1])
