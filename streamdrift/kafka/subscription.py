"""A consumer group's place in a monitor's alerts: which it has delivered, and which it has not.

The committed offset is all that is stored. Whoever takes over reads the topic from its beginning,
and learns from the alerts below that offset what is firing and which later ones are repeats.
"""

from collections import deque
from typing import cast

from confluent_kafka import OFFSET_BEGINNING

from streamdrift.config import Monitor
from streamdrift.kafka.clients import Cluster, log
from streamdrift.kafka.following import Deduplicator
from streamdrift.kafka.groups import GroupMember
from streamdrift.kafka.outages import Unavailable, extents
from streamdrift.records.events import Alert

_READ_AHEAD = 1_000


class Subscription:
    """Of the subscriptions that share a `group`, one gets the alerts and the others stand by.

    A new group starts with the topic's first alert or, with `only_new`, after its last.
    """

    def __init__(self, monitor: Monitor, cluster: Cluster, group: str, *, only_new: bool) -> None:
        self._monitor = monitor
        self._only_new = only_new
        self._reset(active=False)
        # A fetch ends as soon as there is an alert, so only an idle one lasts this long.
        wait = {"fetch.wait.max.ms": round(1_000 * cluster.allowance.pause(0.5, each=0.04, most=2))}
        group, topic = f"{cluster.group}.{group}", monitor.topic("alerts")
        self._member = GroupMember(
            cluster, group, topic, self, wait, past_retention="earliest", patient=False
        )

    @property
    def caught_up(self) -> bool:
        """Whether every alert has been delivered, so that `firing` is up to date."""
        return self._at_end and not self._unread

    def close(self) -> None:
        self._member.close()

    def on_assign(self, partitions: list[int]) -> dict[int, int]:
        if 0 not in partitions:
            return {}
        self._reset(active=True)
        return {0: OFFSET_BEGINNING}

    def on_revoke(self, partitions: list[int], *, lost: bool) -> None:
        if 0 in partitions:
            self._reset(active=False)

    def next_alert(self) -> Alert | None:
        """Return the oldest undelivered alert, if one is at hand. Call this often, even while an
        alert cannot be delivered: that keeps the subscription in its group."""
        while True:
            fetched = self._fetch()
            if self._delivered is None:
                return None
            while self._unread:
                offset, alert = self._unread[0]
                if alert is not None and offset >= self._delivered:
                    return alert
                self.acknowledge()
            if not fetched:
                return None

    def acknowledge(self) -> None:
        """Note that the alert from `next_alert` has been delivered, or set aside."""
        offset, alert = self._unread.popleft()
        if alert is not None and alert.state == "firing":
            self.firing[alert.incident] = alert
        elif alert is not None:
            self.firing.pop(alert.incident, None)
        if offset >= cast(int, self._delivered):
            self._commit(offset + 1)

    def _reset(self, *, active: bool) -> None:
        self.firing: dict[str, Alert] = {}
        """The latest delivered alert of each incident that is still open."""
        self._active = active
        self._deduplicator = Deduplicator(self._monitor, Alert)
        self._unread: deque[tuple[int, Alert | None]] = deque()
        self._delivered: int | None = None
        self._at_end = False
        self._paused = False

    def _fetch(self) -> bool:
        fetched, moved = self._member.poll(_READ_AHEAD, 0)
        for _, error in (each for each in fetched.errors if each[0] is not None):
            log.warning("%s", self._member.cluster.explain(error, self._member.doing))
        if not self._active:
            return False
        if 0 in moved:  # These may date from before the rebalance.
            self._member.seek(0, OFFSET_BEGINNING)
            return True
        for message in fetched.records:
            self._unread.append(
                (cast(int, message.offset()), self._deduplicator.read_if_new(message))
            )
        if fetched.records or 0 in fetched.ends:
            last = cast(int, fetched.records[-1].offset()) if fetched.records else -1
            self._at_end = fetched.ends.get(0, -1) > last
        if self._delivered is None:
            self._find_place()
        if (full := len(self._unread) >= _READ_AHEAD) != self._paused:
            (self._member.pause if full else self._member.resume)([0])
            self._paused = full
        return bool(fetched.records or fetched.ends)

    def _find_place(self) -> None:
        try:
            offset = self._member.committed(0)
            if offset < 0 and self._only_new:
                self._commit(extents(self._member.cluster, self._member.topic, [0])[0].stop)
            else:
                self._delivered = offset
        except Unavailable as error:
            log.warning("%s", error)

    def _commit(self, offset: int) -> None:
        self._delivered = offset
        try:
            self._member.confirm({0: offset})
        except Unavailable as error:  # At worst, an alert is delivered twice.
            log.warning("%s", error)
