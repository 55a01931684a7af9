"""The second stage on Kafka: on one worker, the partials topic becomes results and alerts."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy

from streamdrift.alerts.silencer import Muted
from streamdrift.engine import Progress, StreamEvaluator, write_message
from streamdrift.engine.messages import Message
from streamdrift.engine.muting import mutes_in_force
from streamdrift.kafka import chunks
from streamdrift.kafka.chunks import Record
from streamdrift.kafka.controls import Spans
from streamdrift.kafka.partial_store import TopicPartialStore, addressed
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.records.events import Alert, Result
from streamdrift.reference import Reference
from streamdrift.worker.epochs import evaluator_snapshot
from streamdrift.worker.join_thread import JoinThread
from streamdrift.worker.orphans import OrphanResolver
from streamdrift.worker.store import EVALUATOR, Checkpoint, CheckpointStore, Epoch

_BATCH = 200
_MAX_RECORDS = 1_000
_MAX_BYTES = 8 << 20
# Heartbeats alone are worth a checkpoint only now and then: reading them again costs nothing.
_MAX_HEARTBEATS = 200


class PartialsLost(Exception):
    """Retention has deleted partials before the evaluator read them."""


class EvaluateTask:
    """Lasts for one epoch on one worker. After any error, start again from the checkpoint."""

    def __init__(self, store: CheckpointStore, epoch: Epoch, reference: Reference) -> None:
        monitor, checkpoint = store.monitor, store.load(epoch, EVALUATOR)
        self.epoch = epoch
        self.offset = epoch.partials if checkpoint is None else checkpoint.offset
        self.fetched: list[tuple[int, Record]] = []
        self.behind = False
        self._store = store
        self._partials = TopicPartialStore(store.cluster, monitor.topic("partials"))
        self.evaluator = _restore(store, epoch, reference, self._partials)
        self._announced = set(self.evaluator.controls.adopted)
        self._written: tuple[Spans, Spans] | None = None
        """The mutes' spans that were last written, and those that they were to replace."""
        self._resolutions = epoch.resolutions if checkpoint is None else []
        self._join_alerts: list[Alert] = []
        """The join has published these itself."""
        self._worked_until = self.offset
        """The offset after the last message that was more than a heartbeat."""
        self._shared = store.cutoff(epoch)
        # These have to be closed, so they come after all that may fail.
        self._reader = PartitionReader(store.cluster, monitor.topic("partials"))
        self._orphans = OrphanResolver(store, epoch, checkpoint.mark if checkpoint else 0)
        self._reader.seek(self.offset)
        self.join: JoinThread | None = None
        if "join" in monitor.topic_roles:
            self.join = JoinThread(monitor, reference, store.cluster, epoch, self._muted())

    def close(self) -> None:
        if self.join is not None:
            self.join.close()
        for client in (self._partials, self._reader, self._orphans):
            client.close()

    def poll(self, *, settled: bool) -> None:
        """Fetch the records for `evaluate`. `settled` is for `OrphanResolver.poll`."""
        self._resolutions = [*self._resolutions, *self._orphans.poll(settled=settled)]
        if self.join is not None:
            self.join.muted = self._muted()
            self._join_alerts += self.join.take_alerts()
        expected, size = self._reader.position, 0
        self.behind = False
        while not self.behind and (records := self._reader.poll(_BATCH)):
            self.fetched += map(addressed, records)
            size += sum(map(len, records))
            self.behind = size >= _MAX_BYTES or len(self.fetched) >= _MAX_RECORDS
        # Nothing but retention leaves holes in this log: no transactions, and no compaction.
        if self._reader.position != expected + len(self.fetched):
            raise PartialsLost

    @property
    def has_work(self) -> bool:
        return bool(self.fetched or self._resolutions or self._join_alerts)

    def evaluate(self) -> Iterator[Result | Alert]:
        """Evaluate what `poll` fetched. Queue each result and alert for Kafka, and yield it."""
        while self._join_alerts:
            yield self._join_alerts.pop(0)
        for event in self._events():
            self._store.producer.publish(event, self.epoch.id)
            yield event

    def checkpoint(self) -> int:
        """Store the evaluator if it has moved, and return the bytes written."""
        alerts_offset, stored = (
            self._orphans.alerts_offset,
            self._store.place(self.epoch, EVALUATOR),
        )
        recent = max(self._worked_until, self.offset - _MAX_HEARTBEATS)
        if self.has_work or (stored and stored[0] >= recent and stored[1] == alerts_offset):
            return 0
        checkpoint = Checkpoint(self.offset, self.evaluator.snapshot(), alerts_offset)
        return self._store.save(self.epoch, {EVALUATOR: checkpoint})

    def share_cutoff(self) -> None:
        """Tell the partitions, on whichever worker, if the cutoff has moved."""
        if (cutoff := self.evaluator.cutoff).time > self._shared.time:
            self._store.set_cutoff(self.epoch, cutoff)
            self._shared = cutoff

    def share_controls(self) -> None:
        """Put new accepts and mutes in the evaluator's way, and store where mutes have held."""
        store, epoch = self._store, self.epoch
        if new := [each.id for each in store.controls.all() if each.id not in self._announced]:
            message = write_message(Progress(time.time_ns() // 1_000, 0, controls=new))
            chunks.write(store.producer, epoch.id.encode(), [message])
            store.producer.push()
            self._announced.update(new)
        # A worker that was frozen may overwrite the spans, so they are held to what is stored.
        spans, stored = self.evaluator.controls.spans, store.controls.spans(epoch.fingerprint)
        if spans == stored:
            self._written = None
        elif (spans, stored) != self._written:
            store.controls.set_spans(epoch.fingerprint, spans)
            self._written = deepcopy(spans), stored

    def _muted(self) -> Muted:
        now = time.time_ns() // 1_000
        return {each.feature for each in mutes_in_force(self._store.controls.all(), now)}

    def _events(self) -> Iterator[Result | Alert]:
        yield from self._resolutions
        for address, record in self.fetched:
            if message := _open(self._partials, self.epoch, address, record):
                heartbeat = isinstance(message, Progress) and not message.changed
                for event in self.evaluator.receive(message, address):
                    heartbeat = False
                    yield event
                self._worked_until = self._worked_until if heartbeat else address + 1
            self.offset = address + 1
        self.fetched, self._resolutions = [], []


def look_ahead(
    store: CheckpointStore, epoch: Epoch, reference: Reference, partials: TopicPartialStore
) -> StreamEvaluator:
    """Return the evaluator as it stands now, having been told every control. Publish nothing."""
    evaluator, place = _restore(store, epoch, reference, partials), store.place(epoch, EVALUATOR)
    with closing(PartitionReader(store.cluster, store.monitor.topic("partials"))) as reader:
        reader.seek(place[0] if place else epoch.partials)
        end = reader.extent().stop
        while reader.position < end:
            for address, record in map(addressed, reader.wait(_BATCH)):
                if message := _open(partials, epoch, address, record):
                    deque(evaluator.receive(message, address), maxlen=0)
    evaluator.adopt([each.id for each in store.controls.all()])
    return evaluator


def _restore(
    store: CheckpointStore, epoch: Epoch, reference: Reference, partials: TopicPartialStore
) -> StreamEvaluator:
    snapshot, reuses = evaluator_snapshot(store, epoch), epoch.history.count(epoch.fingerprint)
    return StreamEvaluator(store.monitor, reference, partials, snapshot, reuses, store.controls.get)


def _open(
    partials: TopicPartialStore, epoch: Epoch, address: int, record: Record
) -> Message | None:
    """Return a record's message. None if it is a chunk of a later one, or another epoch's."""
    tag = epoch.id.encode()
    if record.is_message_of(tag):
        if (message := partials.open(address, record)) is None:
            raise PartialsLost
        return message
    if record.key.startswith(tag):
        partials.put(address, record)
    return None
