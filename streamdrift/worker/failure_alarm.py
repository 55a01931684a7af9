"""The alert that a monitor cannot run. The next evaluator that runs soundly resolves it."""

import re
from contextlib import closing, suppress

from streamdrift.alerts.lifecycle import AlertContent, AlertFactory
from streamdrift.config import Monitor
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.groups import count_members
from streamdrift.kafka.history import Published, open_incidents, read_alerts
from streamdrift.kafka.outages import extents
from streamdrift.kafka.producer import MonitorProducer
from streamdrift.kafka.topics import ensure_topic
from streamdrift.records.events import Window
from streamdrift.worker.store import election_group

CANNOT_RUN = "cannot-run"
"""Stands for the epoch in the alert's header."""


class FailureAlarm:
    """The alerts topic says what is firing, so retries, restarts and other workers add nothing."""

    def __init__(self) -> None:
        self._published: list[Published] = []
        """What the topic held at the last look. It stands in if the topic may not be read."""

    def fire(self, monitor: Monitor, cluster: Cluster, reference: str, reason: str) -> None:
        """Raise the alert, unless it fires for this reason or another worker has the monitor."""
        with suppress(StreamdriftError):  # That the group is refused may be the very failure.
            if count_members(cluster, election_group(monitor, cluster)):
                return
        end = extents(cluster, ensure_topic(monitor, "alerts", cluster), [0])[0].stop
        with suppress(StreamdriftError):
            self._published = read_alerts(cluster, monitor)
        factory = AlertFactory(monitor.name, reference, f"{CANNOT_RUN}/{monitor.name}")
        notice = AlertContent(
            f"The monitor cannot run. {reason}", Window(None, None, 0), "critical"
        )
        firing = [each for each in open_incidents(self._published) if each.epoch == CANNOT_RUN]
        first = firing[-1].alert if firing else factory.fire("no_data", notice, end)
        # The incident speaks once for each cause. A gap that grows is still the same cause.
        alert = factory.escalate(first, notice, re.sub(r"\d+", "", reason))
        if all(each.alert.id != alert.id for each in self._published):
            with closing(MonitorProducer(monitor, cluster)) as producer:
                producer.publish(alert, CANNOT_RUN)
                producer.flush()
            self._published.append(Published(alert, CANNOT_RUN, 0))
