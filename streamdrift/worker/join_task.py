"""Late labels on Kafka: the input and the labels topic become performance events and alerts.

The worker that judges a monitor's windows also reads both topics whole. So neither topic's
partitioning matters, and the join needs no consumer group.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, takewhile

from confluent_kafka import Message

from streamdrift.alerts.silencer import Muted
from streamdrift.config import Input, Monitor
from streamdrift.decoding import Decoder, RegistryUnavailable
from streamdrift.engine import Rejection, config_fingerprint
from streamdrift.kafka import columns
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.producer import MonitorProducer
from streamdrift.kafka.step_log import StepLog
from streamdrift.kafka.whole_topic import WholeTopic
from streamdrift.labels.health import Side
from streamdrift.labels.reading import label_input
from streamdrift.labels.steps import Position
from streamdrift.labels.stream import JoinStream
from streamdrift.records.batch import Decoded
from streamdrift.records.events import Alert, PerformanceResult, to_json
from streamdrift.records.ids import derive_id
from streamdrift.reference import Reference
from streamdrift.worker import malloc, pacing
from streamdrift.worker.logs import monitor_log
from streamdrift.worker.status import JoinStatus
from streamdrift.worker.store import Epoch

# Records gather for this long in each topic, unless the other has a backlog.
_GATHER = 0.2


class _Source:
    """One of the two topics, decoded."""

    def __init__(self, cluster: Cluster, source: Input, position: Position) -> None:
        self.topic = WholeTopic(cluster, source.topic or "", position.topic_id, position.offsets)
        self.is_behind = False
        """The last fetch was at least half full."""
        self._position = position
        self._source, self._allowance = source, cluster.allowance
        self._decoder = Decoder(source)
        self._limit = pacing.FIRST_BATCH

    def read(self, gather: float) -> Iterator[tuple[int, list[Message], Decoded]]:
        """Yield a partition and its next records, as they came and decoded."""
        runs = self.topic.poll(self._limit, gather)
        self._position.topic_id = self.topic.id
        records = list(chain.from_iterable(runs.values()))
        self.is_behind = len(records) >= self._limit / 2
        if not records:
            return
        self._limit = pacing.batch_size(records, self._allowance)
        times, start = columns.times(records), 0
        values = columns.values(records, schema_ids=bool(self._source.registry))
        try:
            decoded = self._decoder.decode(values, None if self._source.timestamp else times)
        except RegistryUnavailable as error:
            self.topic.pause(str(error))
            return
        decoded = replace(decoded, written=times)
        for number, run in runs.items():
            stop = start + len(run)
            yield number, run, decoded.part(start, stop)
            self.topic.advance(number, run)
            start = stop


class JoinTask:
    """After any error, start again from the stored steps."""

    def __init__(
        self, monitor: Monitor, reference: Reference, cluster: Cluster, epoch: Epoch
    ) -> None:
        self._monitor, self._reference, self._cluster = monitor, reference, cluster
        self._epoch = epoch
        self._log = monitor_log(monitor)
        self._clients = ExitStack()
        self._producer = self._clients.enter_context(closing(MonitorProducer(monitor, cluster)))
        self._steps = StepLog(cluster, monitor.topic("join"), "join", self._producer)
        self._latest: PerformanceResult | None = None
        self._blind: str | None = None
        self._busy = False

    def close(self) -> None:
        self._clients.close()

    def restore(self, wanted: Callable[[], bool]) -> None:
        """Rebuild the join. That can take seconds, and ends early unless it is still `wanted`."""
        monitor, epoch = self._monitor, self._epoch
        fingerprint = config_fingerprint(monitor, self._reference)
        fingerprint = derive_id(fingerprint, epoch.history.count(epoch.fingerprint))
        steps = takewhile(lambda _: wanted(), self._steps.read())
        self._stream = JoinStream(monitor, self._reference, fingerprint, steps)
        if self._steps.truncated:
            self._log.warning(
                "Retention has deleted part of %s. The predictions in that part get no label.",
                monitor.topic("join"),
            )
        state = self._stream.state
        # A new join reads all that the input holds, unless the monitor does not, or counts rows.
        if not state.input.offsets and (monitor.input.start == "latest" or monitor.window.rows):
            state.input, state.rows = Position(epoch.topic_id, dict(epoch.offsets)), epoch.rows
        self._sources: dict[Side, _Source] = {
            "predictions": _Source(self._cluster, monitor.input, state.input),
            "labels": _Source(self._cluster, label_input(monitor), state.labels),
        }
        for source in self._sources.values():
            self._clients.callback(source.topic.close)

    def turn(self, muted: Muted) -> list[Alert]:
        """Read both topics, and publish and store what is due. Return the alerts."""
        now, stream, halvings = _wall_clock(), self._stream, self._stream.tracker.join.halvings
        self._read(now)
        if stream.tracker.join.halvings > halvings:
            self._log.warning(
                "Predictions and labels fill labels.memory_mb. Joining a sample of one id in %d.",
                2**stream.tracker.join.halvings,
            )
        topics = [source.topic for source in self._sources.values()]
        trouble = " ".join(dict.fromkeys(each.trouble for each in topics if each.trouble)) or None
        caught_up = all(each.caught_up or each.trouble for each in topics)
        for result in stream.report(now, caught_up=caught_up, trouble=trouble, muted=muted):
            self._producer.send("performance", result.id, to_json(result))
            self._producer.keep_up()
            self._latest = max(self._latest or result, result, key=_recency)
        if stream.health.blind not in (None, self._blind):
            self._log.error("%s", stream.health.blind)
        self._blind = stream.health.blind
        self._producer.keep_up()
        return self.store(now)

    def store(self, now: int | None = None) -> list[Alert]:
        """Store a step if one is due at `now`, or else at once. Publish and return its alerts."""
        last, now = now is None, now or _wall_clock()
        if (step := self._stream.step(now, last=last)) is None:
            return []
        data, alerts = step
        # 1. Performance events and rejected labels are acknowledged.
        self._producer.flush()
        # 2. The step is acknowledged, and no other worker has written one.
        self._steps.append(data, now, self._stream.tracker.join.needed_since(now))
        # 3. Its alerts are published. After a crash, the next worker does that from the step.
        for alert in alerts:
            self._producer.publish(alert, self._epoch.id)
        self._producer.flush()
        malloc.release_freed()
        return alerts

    def status(self) -> JoinStatus:
        state = self._stream.state
        return JoinStatus(
            self._stream.tracker.coverage,
            state.used,
            state.rejected,
            {side: source.topic.lag for side, source in self._sources.items()},
            self._blind,
            [each for each in state.firing if not state.silencer.hides(each)],
            self._latest,
        )

    def _read(self, now: int) -> None:
        stream, sources = self._stream, self._sources
        gather, self._busy = 0 if self._busy else _GATHER, False
        for _, _, decoded in sources["predictions"].read(gather):
            stream.add_predictions(decoded, now)
        for number, records, decoded in sources["labels"].read(gather):
            for at, reason in dict(reversed(stream.add_labels(decoded, number, now))).items():
                self._producer.reject(records[at], Rejection(at, "rejected", reason))
        for side, source in sources.items():
            self._busy |= source.is_behind
            if lost := source.topic.lost:
                self._log.warning("Retention deleted %d %s before they were joined.", lost, side)
                stream.add_lost(side, lost)
                source.topic.lost = 0


def _recency(result: PerformanceResult) -> tuple[bool, float, int]:
    """A window from a wrong clock must not stay on top."""
    start = result.window.start.timestamp() if result.window.start else 0
    return start <= time.time(), start or result.window.index or 0, result.revision


def _wall_clock() -> int:
    return time.time_ns() // 1_000
