"""Ending the incidents that no evaluator will end.

An earlier epoch's checkpoint does not know of an alert that fired just before its worker was
killed, or that a frozen worker sent on waking. The alerts topic knows, so the evaluator follows it.
"""

from streamdrift.alerts.lifecycle import supersede, withdraw
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.producer import EPOCH_HEADER
from streamdrift.records.events import Alert, from_json
from streamdrift.worker.failure_alarm import CANNOT_RUN
from streamdrift.worker.health import NO_EVALUATOR
from streamdrift.worker.store import CheckpointStore, Epoch

_BATCH = 500


class OrphanResolver:
    def __init__(self, store: CheckpointStore, epoch: Epoch, alerts_offset: int) -> None:
        self.alerts_offset = alerts_offset
        """No other epoch's incident is left firing by the alerts before this offset."""
        self._store = store
        self._epoch = epoch
        self._own = {each.encode() for each in (epoch.id, *epoch.continues)}
        self._resolutions: dict[str, Alert] = {}
        self._failures: set[str] = set()
        """The incidents which say that the monitor cannot run."""
        self._reader = PartitionReader(store.cluster, store.monitor.topic("alerts"))
        self._reader.seek(alerts_offset)

    def close(self) -> None:
        self._reader.close()

    def poll(self, *, settled: bool) -> list[Alert]:
        """Return a resolution for each incident that another epoch has left firing.

        `settled` says that the monitor has run for long enough to disprove that it cannot.
        """
        for record in self._reader.poll(_BATCH):
            epoch = dict(record.headers() or []).get(EPOCH_HEADER)
            if epoch is None or record.key() != self._store.monitor.name.encode():
                continue
            alert = from_json(Alert, record.value() or b"")
            self._resolutions.pop(alert.incident, None)
            if alert.state == "firing" and epoch == NO_EVALUATOR.encode():
                why = "A worker has joined the group, and is judging windows."
                self._resolutions[alert.incident] = withdraw(alert, why, "joined")
            elif alert.state == "firing" and epoch == CANNOT_RUN.encode():
                self._failures.add(alert.incident)
                self._resolutions[alert.incident] = withdraw(alert, "The monitor runs.", "runs")
            elif alert.state == "firing" and epoch not in self._own:
                self._resolutions[alert.incident] = supersede(alert)
        if not self._reader.at_end or (self._failures & self._resolutions.keys() and not settled):
            return []
        if self._resolutions:
            self._store.table.catch_up()
            if self._store.epoch != self._epoch:  # The other epoch is a later one.
                return []
        resolutions, self._resolutions, self.alerts_offset = (
            self._resolutions,
            {},
            self._reader.position,
        )
        return list(resolutions.values())
