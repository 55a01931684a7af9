"""The first stage on Kafka: this worker's share of the input, summarized into partials."""

import time
from concurrent.futures import wait
from dataclasses import replace
from itertools import chain

import numpy as np
from confluent_kafka import KafkaError
from confluent_kafka import Message as Record

from streamdrift.config.base import SECOND
from streamdrift.decoding import Decoder, RegistryUnavailable
from streamdrift.engine import (
    Message,
    Partial,
    Progress,
    ProgressReporter,
    Summarizer,
    are_crowded,
    write_message,
)
from streamdrift.errors import StreamdriftError
from streamdrift.kafka import chunks, columns
from streamdrift.kafka.groups import GroupMember
from streamdrift.kafka.outages import ask_offsets, count_partitions, topic_id
from streamdrift.reference import Reference
from streamdrift.windows.watermark import BEFORE_ALL
from streamdrift.worker import gaps, pacing
from streamdrift.worker.logs import monitor_log
from streamdrift.worker.partition import Partition
from streamdrift.worker.status import PartitionStatus
from streamdrift.worker.store import Checkpoint, CheckpointStore, Epoch

_PROBE_EVERY = SECOND
_HOLD = 2.0
_STUCK_AFTER = 60 * SECOND


class SummarizeTask:
    """Lasts for one epoch, and for as long as this worker's place in the group is sound."""

    def __init__(
        self, store: CheckpointStore, epoch: Epoch, reference: Reference, decoder: Decoder
    ) -> None:
        self.epoch = epoch
        self.partitions: dict[int, Partition] = {}
        self.behind = False
        """The last fetch filled a batch, so the next one will not have to wait."""
        self._store = store
        self._monitor = store.monitor
        self._reference = reference
        self._decoder = decoder
        self._log = monitor_log(store.monitor)
        self._count = count_partitions(store.cluster, epoch.topic)
        self._reporter = ProgressReporter(store.monitor)
        self._registry_trouble: str | None = None
        self._committed: dict[int, int] = {}
        self._runs: dict[int, list[Record]] = {}
        self._ends: dict[int, int] = {}
        self._unsent: list[Message] = []
        self._out_of_range: set[int] = set()
        self._at_end: set[int] = set()
        self._ahead: set[int] = set()
        self._paused: set[int] = set()
        self._limit = pacing.FIRST_BATCH
        self._partial_bytes = 0
        self._probed_at = 0
        self._held_until = self._throttled_at = 0.0
        fetching = pacing.fetching(self._count, store.cluster.allowance)
        self._member = GroupMember(store.cluster, store.group, epoch.topic, self, fetching)

    @property
    def problems(self) -> dict[str, str]:
        """Why this worker cannot read: a sentence for each cause."""
        causes = {"group": self._member.problem, "registry": self._registry_trouble}
        return {cause: problem for cause, problem in causes.items() if problem}

    @property
    def has_new_cutoff(self) -> bool:
        """Would the next checkpoint move some partition's cutoff?"""
        cutoff = self._store.cutoff(self.epoch)
        return any(each.summarizer.is_behind(cutoff) for each in self.partitions.values())

    def close(self) -> None:
        """Leave the group. Work since the last `checkpoint` will be done again."""
        self.partitions = {}
        self._member.close()

    def on_assign(self, partitions: list[int]) -> dict[int, int]:
        """Restore newly assigned partitions from checkpoints, and return where to read each."""
        self._store.table.catch_up()
        skips = self._store.skips(self.epoch.topic)
        for number in partitions:
            self.partitions[number] = Partition(self._restore(number), self._monitor.window.idle)
            self.partitions[number].summarizer.skip_to(skips.get(number, 0))
            self._count = max(self._count, number + 1)
        if topic_id(self._store.cluster, self.epoch.topic) != self.epoch.topic_id:
            self._stop_at_gaps()
        self._log.info("Reading partitions.", extra={"partitions": sorted(self.partitions)})
        return self._offsets(partitions)

    def on_revoke(self, partitions: list[int], *, lost: bool) -> None:
        if not (self.partitions.keys() & partitions):
            return
        if not lost:
            self.checkpoint()
        for number in partitions:
            self.partitions.pop(number, None)
            self._committed.pop(number, None)
            self._reporter.forget(number)
        self._paused.difference_update(partitions)
        self._log.info("Gave up partitions.", extra={"partitions": partitions, "lost": lost})

    def poll(self, timeout: float) -> bool:
        """Fetch the records for `summarize`, and return whether anything has happened.

        Rebalances happen in here, with no records in flight.
        """
        self._throttle()
        held = len(self.partitions)
        fetched, moved = self._member.poll(self._limit, timeout)
        records, current = fetched.records, self.partitions.keys() - moved
        self._runs = {n: run for n, run in columns.by_partition(records).items() if n in current}
        self._ends = {n: end for n, end in fetched.ends.items() if n in current}
        self._out_of_range |= current & fetched.failed(KafkaError._AUTO_OFFSET_RESET).keys()
        self._at_end = (self._at_end & current).difference(self._runs).union(self._ends)
        self._rewind(moved & self.partitions.keys())
        self.behind = len(records) >= self._limit
        if self.behind:  # A partition may wait for long behind another's backlog.
            self._throttled_at = time.monotonic()
        if records:
            self._limit = pacing.batch_size(records, self._store.cluster.allowance)
        return bool(fetched or moved) or held != len(self.partitions)

    def hold(self) -> None:
        """Read nothing for a moment, and stay in the group."""
        self._held_until = time.monotonic() + _HOLD

    def summarize(self) -> None:
        """Decode and window what `poll` fetched, and keep the messages that are due for `send`.

        This waits for no broker.
        """
        runs, ends, self._runs, self._ends = self._runs, self._ends, {}, {}
        try:
            self._feed(runs)
        except RegistryUnavailable as error:
            self._log.warning("%s Waiting for it.", error)
            self._registry_trouble, ends = str(error), {}
            self.hold()
            self._rewind({*runs})
        for number, end in ends.items():
            self.partitions[number].summarizer.skip_to(end)
        now, trouble = _wall_clock(), " ".join(self.problems.values()) or None
        crowded = are_crowded(each.summarizer for each in self.partitions.values())
        reports = [each.report(now, crowded=crowded) for each in self.partitions.values()]
        self._unsent += self._reporter.messages([*filter(None, reports)], now, self._count, trouble)

    def send(self) -> None:
        """Write the partials and the progress that `summarize` made to the partials topic."""
        if not self._unsent:
            return
        # Asked after the records were read, so no window is final without a partition that is new.
        self._count = max(self._count, count_partitions(self._store.cluster, self.epoch.topic))
        for message in self._unsent:
            if isinstance(message, Progress):
                message.partitions = self._count
        encoded = list(map(write_message, self._unsent))
        # A progress vouches for the partials before it, so it must not follow a refused one.
        progress = {at for at, each in enumerate(self._unsent) if isinstance(each, Progress)}
        chunks.write(self._store.producer, self.epoch.id.encode(), encoded, dependent=progress)
        if partials := sum(isinstance(each, Partial) for each in self._unsent):
            self._partial_bytes = sum(map(len, encoded)) // partials
        self._unsent = []

    def probe_quiet_partitions(self, patience: float = 0) -> None:
        """Ask where quiet partitions end, wait so many seconds to hear, and stop at a gap."""
        if out_of_range := self._out_of_range & self.partitions.keys():
            self._stop_at_gaps()
            self._rewind(out_of_range)
        self._out_of_range.clear()
        now = _wall_clock()
        if abs(now - self._probed_at) < _PROBE_EVERY:
            return
        if quiet := [n for n, each in self.partitions.items() if each.wants_probe(now)]:
            self._probed_at = now
            ends = ask_offsets(self._store.cluster, self.epoch.topic, quiet, end=True)
            for number, end in ends.items():
                self.partitions[number].probe(now, end)
            wait(ends.values(), patience)

    @property
    def stuck(self) -> bool:
        """Has the client stopped fetching a partition whose broker answers?"""
        now = _wall_clock()
        if time.monotonic() - self._throttled_at < _STUCK_AFTER / SECOND:
            return False
        return any(each.waited(now) > _STUCK_AFTER for each in self.partitions.values())

    def checkpoint(self) -> int:
        """Store each partition that has moved, and return the bytes written."""
        self.send()
        offsets = self._offsets([*self.partitions])
        cutoff, changed = self._store.cutoff(self.epoch), {}
        for number, offset in offsets.items():
            task = self.partitions[number].summarizer
            task.adopt(cutoff)
            if self._store.place(self.epoch, number) != (offset, task.cutoff):
                changed[number] = Checkpoint(offset, task.snapshot(), task.cutoff)
        size = self._store.save(self.epoch, changed)
        self._member.commit(dict(offsets.items() - self._committed.items()))
        self._committed = offsets
        return size

    def describe_partitions(self) -> dict[int, PartitionStatus]:
        """Describe each partition, and pick those that have to wait for the others."""
        every, statuses = self._monitor.window.every, {}
        for number, partition in self.partitions.items():
            task, end = partition.summarizer, self._member.last_known_end(number)
            partition.lag = None if end is None else max(0, end - task.offset)
            statuses[number] = PartitionStatus(
                accounting=replace(task.accounting),
                lag=partition.lag,
                reasons=dict(partition.reasons),
                watermark=task.passed * every if every and task.passed != BEFORE_ALL else None,
            )
        lead = pacing.lead(self._partial_bytes, self._count, self._store.cluster.allowance)
        self._ahead = pacing.far_ahead(statuses, lead * (every or 0), self._at_end)
        return statuses

    def _stop_at_gaps(self) -> None:
        if found := gaps.find_gaps(self._store, self.epoch, self._offsets([*self.partitions])):
            raise StreamdriftError(
                f"{gaps.describe(self._store, found)} To go on from the oldest record left, "
                "run `streamdrift skip-gap` on the monitor file."
            )

    def _restore(self, number: int) -> Summarizer:
        if checkpoint := self._store.load(self.epoch, number):
            return Summarizer.restore(self._monitor, self._reference, checkpoint.snapshot)
        return Summarizer(self._monitor, self._reference, number, *self.epoch.start_of(number))

    def _feed(self, runs: dict[int, list[Record]]) -> None:
        if not runs:
            return
        # Decoding has a fixed cost, so all partitions' records share one call.
        times = None
        if self._monitor.input.timestamp is None:
            times = np.concatenate(list(map(columns.times, runs.values())))
        records = chain.from_iterable(runs.values())
        values = columns.values(records, schema_ids=bool(self._monitor.input.registry))
        decoded = self._decoder.decode(values, times)
        self._registry_trouble, start, now = None, 0, _wall_clock()
        for number, run in runs.items():
            part = decoded.part(start, start + len(run))
            for rejection in self.partitions[number].feed(part, run, now):
                self._store.producer.reject(run[rejection.record], rejection)
            start += len(run)

    def _throttle(self) -> None:
        held = {*self.partitions}
        paused = held if time.monotonic() < self._held_until else held & self._ahead
        if paused:
            self._throttled_at = time.monotonic()
        if paused != self._paused:
            self._member.pause(paused - self._paused)
            self._member.resume(self._paused - paused)
            self._paused = paused

    def _rewind(self, partitions: set[int]) -> None:
        for number, offset in self._offsets([*partitions]).items():
            self._member.seek(number, offset)

    def _offsets(self, partitions: list[int]) -> dict[int, int]:
        return {number: self.partitions[number].summarizer.offset for number in partitions}


def _wall_clock() -> int:
    return time.time_ns() // 1_000
