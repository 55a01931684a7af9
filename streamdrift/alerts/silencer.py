"""Holds back the alerts of muted incidents. The incidents themselves go on as ever.

An alert that is held back is sent when its mute ends, unless its incident was resolved first. The
end of an incident that subscribers have heard of is never held back.
"""

from collections.abc import Collection, Iterable, Iterator

from streamdrift.records.events import Alert
from streamdrift.records.stored import Stored

Muted = Collection[str | None]
"""The muted features. None stands for the whole monitor."""


class Silencer(Stored):
    held: dict[str, Alert] = {}
    """By incident, the latest alert that is held back."""
    told: set[str] = set()
    """The incidents that subscribers know to be firing."""
    started: bool = False

    def start(self, firing: Iterable[Alert]) -> None:
        """Take the incidents of a state that was stored without a silencer."""
        if not self.started:
            self.told, self.started = {alert.incident for alert in firing}, True

    def hides(self, alert: Alert) -> bool:
        return alert.incident in self.held and alert.incident not in self.told

    def filter(self, alerts: Iterable[Alert], muted: Muted) -> Iterator[Alert]:
        for alert in alerts:
            hidden = self.hides(alert)
            self.held.pop(alert.incident, None)
            if alert.state == "resolved":
                self.told.discard(alert.incident)
                if not hidden:
                    yield alert
            elif _is_muted(alert, muted):
                self.held[alert.incident] = alert
            else:
                self.told.add(alert.incident)
                yield alert

    def release(self, firing: Iterable[Alert], muted: Muted) -> list[Alert]:
        """Return the alerts whose mute has ended, or whose incident has spread beyond it."""
        if not self.held:
            return []
        due = [each for each in firing if each.incident in self.held and not _is_muted(each, muted)]
        return list(self.filter(due, muted))


def _is_muted(alert: Alert, muted: Muted) -> bool:
    return None in muted or (bool(alert.features) and all(each in muted for each in alert.features))
