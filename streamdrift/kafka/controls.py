"""A monitor's accepts and mutes on its checkpoints topic, which keeps them for good.

Each has a key of its own, so two operators cannot overwrite each other.
"""

from contextlib import closing
from typing import cast

import orjson

from streamdrift.config import Monitor
from streamdrift.errors import ConfigError
from streamdrift.kafka.checkpoints import Checkpoints
from streamdrift.kafka.clients import Cluster, log
from streamdrift.kafka.producer import MonitorProducer
from streamdrift.records.controls import AnyControl, MuteSpan, applying
from streamdrift.records.events import to_json
from streamdrift.records.stored import from_builtins, reading, to_builtins

Spans = dict[str, MuteSpan]


class ControlLog:
    """The controls as far as `table` has read them. Whoever writes must flush its producer."""

    def __init__(self, monitor: Monitor, table: Checkpoints) -> None:
        self._table = table
        self._prefix, self._spans = f"{monitor.name}/controls/", f"{monitor.name}/mute-spans"
        self._known: dict[str, AnyControl | None] = {}

    def all(self) -> list[AnyControl]:
        """Return them in the order in which they were given."""
        for name in self._table.names():
            if name.startswith(self._prefix) and name not in self._known:
                self._known[name] = self._read(name)
        return sorted(filter(None, self._known.values()), key=lambda each: (each.at, each.id))

    def _read(self, name: str) -> AnyControl | None:
        """A control is kept for good, so one that cannot be read must not stop the monitor."""
        try:
            stored = orjson.loads(self._table.get(name) or b"")
            return cast(AnyControl, from_builtins(AnyControl, stored))  # type: ignore[arg-type]
        except ValueError as error:
            log.warning("Left out the accept or mute %r, which cannot be read: %.200s", name, error)
            return None

    def get(self, id: str) -> AnyControl | None:
        """Return a control that another worker may have seen first."""
        if self._table.get(self._prefix + id) is None:
            self._table.catch_up()
        return next((each for each in self.all() if each.id == id), None)

    def add(self, control: AnyControl) -> None:
        self._table.put(self._prefix + control.id, to_json(to_builtins(control)))

    @reading("The mutes' spans")
    def spans(self, fingerprint: str) -> Spans:
        """Return where mutes held, if the monitor last ran with this reference and window."""
        if (data := self._table.get(self._spans)) is None:
            return {}
        stored, spans = from_builtins(tuple[str, Spans], orjson.loads(data))
        return spans if stored == fingerprint else {}

    def set_spans(self, fingerprint: str, spans: Spans) -> None:
        self._table.put(self._spans, to_json(to_builtins([fingerprint, spans])))


def read_controls(monitor: Monitor, fingerprint: str) -> tuple[list[AnyControl], Spans]:
    """Return what a replay must honour. Reading the input alone gets a warning."""
    cluster, topic = Cluster.of(monitor), monitor.topic("checkpoints")
    try:
        if not cluster.partitions(topic):
            return [], {}
        with closing(Checkpoints(cluster, topic, MonitorProducer(monitor, cluster))) as table:
            table.catch_up()
            controls = ControlLog(monitor, table)
            return applying(controls.all(), fingerprint), controls.spans(fingerprint)
    except ConfigError as refusal:
        log.warning("Any accepts and mutes are left out. %s", refusal)
        return [], {}
