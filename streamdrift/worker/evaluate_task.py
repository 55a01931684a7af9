"""The second stage on Kafka: on one worker, the partials topic becomes results and alerts."""

from collections.abc import Iterator

from streamdrift.engine import Progress, StreamEvaluator
from streamdrift.kafka.chunks import Record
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
        self.evaluator = StreamEvaluator(
            monitor,
            reference,
            self._partials,
            evaluator_snapshot(store, epoch),
            reuse_count=epoch.history.count(epoch.fingerprint),
        )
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
            self.join = JoinThread(monitor, reference, store.cluster, epoch)

    def close(self) -> None:
        if self.join is not None:
            self.join.close()
        for client in (self._partials, self._reader, self._orphans):
            client.close()

    def poll(self, *, settled: bool) -> None:
        """Fetch the records for `evaluate`. `settled` is for `OrphanResolver.poll`."""
        self._resolutions = [*self._resolutions, *self._orphans.poll(settled=settled)]
        self._join_alerts += self.join.take_alerts() if self.join else []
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

    def _events(self) -> Iterator[Result | Alert]:
        yield from self._resolutions
        tag = self.epoch.id.encode()
        for address, record in self.fetched:
            if record.is_message_of(tag):
                if (message := self._partials.open(address, record)) is None:
                    raise PartialsLost
                heartbeat = isinstance(message, Progress) and not message.changed
                for event in self.evaluator.receive(message, address):
                    heartbeat = False
                    yield event
                self._worked_until = self._worked_until if heartbeat else address + 1
            elif record.key.startswith(tag):
                self._partials.put(address, record)
            self.offset = address + 1
        self.fetched, self._resolutions = [], []
