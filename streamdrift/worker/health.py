"""Checks on the cluster that ordinary work would not make, since a quiet monitor asks little."""

import time

from streamdrift.alerts.lifecycle import AlertContent, AlertFactory
from streamdrift.kafka.outages import Unavailable, check_leaders, topic_ids
from streamdrift.records.events import Window
from streamdrift.worker.store import CheckpointStore

NO_EVALUATOR = "no-evaluator"
"""Stands for the epoch in the header of an alert that a worker raised outside any."""

# Joining takes the broker's rebalance delay, or a killed member's session of up to 45 s.
_JOIN_WITHIN = 60.0


class TopicCheck:
    """Are the monitor's topics still there, the same ones, and served by a broker?"""

    def __init__(self, store: CheckpointStore) -> None:
        self._cluster = store.cluster
        self._own = [store.monitor.topic(role) for role in ("partials", "checkpoints", "alerts")]
        self._own.append(store.monitor.topic("results"))
        self._topics = [*self._own, store.monitor.input.topic or ""]
        self._ids: dict[str, str] | None = None
        self._every = store.cluster.allowance.pause(3, each=0.6, most=60)
        self._passed_at = -float("inf")

    def run(self) -> None:
        """Raise `Unavailable` if not."""
        if time.monotonic() - self._passed_at < self._every:
            return
        ids = topic_ids(self._cluster, self._topics)
        self._ids = self._ids or ids
        for topic in (each for each in ids if ids[each] != self._ids[each]):
            raise Unavailable(f"The topic {topic!r} was deleted and made again.")
        check_leaders(self._cluster, self._own)
        self._passed_at = time.monotonic()


class JoinAlarm:
    """Raises the one alert that needs no evaluator: that this worker cannot help to choose one.

    Whichever worker evaluates next resolves it.
    """

    def __init__(self, store: CheckpointStore, reference: str) -> None:
        self._store = store
        self._factory = AlertFactory(store.monitor.name, reference, NO_EVALUATOR)
        self._deadline: float | None = time.monotonic() + _JOIN_WITHIN

    def watch(self, problem: str | None) -> bool:
        """Hear why the worker is not in its group, if it is not. Return True if that is news."""
        if problem is None:
            self._deadline = time.monotonic() + _JOIN_WITHIN
        elif self._deadline is not None and time.monotonic() > self._deadline:
            self._deadline = None
            notice = AlertContent(problem, Window(None, None, 0))
            self._store.producer.publish(
                self._factory.fire("no_data", notice, time.time()), NO_EVALUATOR
            )
            return True
        return False
