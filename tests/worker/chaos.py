"""Workers under seeded faults must give what a replay gives.

`python -m tests.worker.chaos --faults 100` runs the long form, on a broker of its own.
"""

import argparse
import json
import random
import shutil
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

import streamdrift
from streamdrift import StreamdriftError
from streamdrift.engine import config_fingerprint
from streamdrift.kafka.controls import read_controls
from tests.broker import Broker
from tests.waiting import eventually
from tests.worker.fleet import Fleet, assert_same, events, firing

WORKERS, PARTITIONS = 3, 8
FAULTS = ("kill", "freeze", "compact", "leave", "broker_restart", "kill", "freeze", "leave")

# Longer than the test broker's session timeout.
_FROZEN_FOR = 9
# An operator gives these in turn, one after every second fault.
_CONTROLS = ("accept", "mute", "undo_accept", "unmute")
# Event time runs 30 times as fast as the clock, and a window has 1,500 rows.
_TICK, _TICK_SECONDS, _TICK_ROWS = 0.2, 6, 150
# So small that partials and checkpoints span messages.
_MESSAGE_LIMIT = 12_000
_PROTOCOLS = {"classic": {"session.timeout.ms": 6_000}, "consumer": {"group.protocol": "consumer"}}
_LAGGING_WINDOWS = 10  # The producer that lags does so by ten minutes.
_YEAR = 365 * 86_400


class Traffic(threading.Thread):
    """Events that drift now and then, in every kind of disorder, among broken ones."""

    def __init__(self, fleet, seed):
        super().__init__(daemon=True)
        self.records = 0
        self._topic = fleet.topic
        self._random = np.random.default_rng(seed)
        self._ending = threading.Event()
        self._failures = []
        self._producer = Producer(
            fleet.kafka.properties
            | {"enable.idempotence": True, "message.timeout.ms": 0, "log_level": 0}
            | {"reconnect.backoff.max.ms": 500, "delivery.report.only.error": True}
            | {"on_delivery": lambda error, _: self._failures.append(error)}
        )

    def run(self):
        tick = 0
        while not self._ending.wait(_TICK):
            self._send(tick)
            tick += 1
        # The stream ends calm and on time, since a replay also counts the windows of stray times.
        while tick * _TICK_SECONDS % 3_000 not in range(570, 3_000, 600):
            self._send(tick)
            tick += 1

    def finish(self):
        self._ending.set()
        self.join()
        assert self._producer.flush(120) == 0 and not self._failures

    def _send(self, tick):
        draw, window = self._random, tick * _TICK_SECONDS // 60
        seconds = (tick + draw.random(_TICK_ROWS)) * _TICK_SECONDS + draw.normal(0, 3, _TICK_ROWS)
        delayed, lagging, stray = draw.random((3, _TICK_ROWS)) < [[0.2], [0.04], [1 / 600]]
        seconds -= delayed * draw.lognormal(np.log(30), 1, _TICK_ROWS) + lagging * 600
        # For three windows in fifty every clock is wrong, and so is one row in 600 at any time.
        stray |= 20 <= window % 50 < 23
        shift = 1.0 * np.isin(seconds // 60 % 10, (3, 4, 5)) * ~stray
        values = events(seconds.clip(0) + _YEAR * stray, shift=shift, seed=tick)
        # The last partition falls quiet for a few windows at a time.
        partitions = draw.integers(PARTITIONS - (window % 12 >= 8), size=_TICK_ROWS)
        for value, partition, luck in zip(values, partitions, draw.random(_TICK_ROWS), strict=True):
            spoiled = value[:15] if luck < 0.005 else None if luck < 0.01 else value
            self._producer.produce(self._topic, spoiled, partition=int(partition))
        self.records += _TICK_ROWS
        self._producer.poll(0)


class Chaos:
    def __init__(self, fleet, broker, seed):
        self.done, self.given = Counter(), Counter()
        self._fleet = fleet
        self._broker = broker
        self._random = random.Random(seed)
        self._running = [fleet.start() for _ in range(WORKERS)]
        self._frozen = {}
        for worker in self._running:
            worker.says("Reading partitions")

    def strike(self, fault):
        self._wait(self._random.uniform(0.5, 4))
        while len(self._frozen) > 1:
            self._wait(0.2)
        getattr(self, f"_{fault}")()
        self.done[fault] += 1

    def operate(self):
        file, control = self._fleet.file, _CONTROLS[self.given.total() % len(_CONTROLS)]
        options = {"accept": {"start": "2023-01-01"}, "mute": {"duration": "1h"}}.get(control, {})

        def give():
            with suppress(StreamdriftError):  # The broker is starting, or no window has ended yet.
                return getattr(streamdrift, control)(file, **options)

        eventually(give, 120)
        self.given[control] += 1

    def calm_down(self):
        while self._frozen:
            self._wait(0.2)

    def stop(self):
        for worker in self._running:
            worker.says("Reading partitions")
            worker.stop()

    def _wait(self, seconds):
        time.sleep(seconds)
        for worker in self._running:
            worker.check()  # No fault is a reason to exit.
        for worker, until in list(self._frozen.items()):
            if time.monotonic() > until:
                worker.thaw()
                del self._frozen[worker]

    def _victim(self):
        """Pick a worker that has begun to work: one that is starting has nothing to lose."""
        awake = [worker for worker in self._running if worker not in self._frozen]
        return self._random.choice(
            eventually(lambda: [w for w in awake if w.lines("Reading")], 120)
        )

    def _replace(self, worker):
        self._running[self._running.index(worker)] = self._fleet.start()

    def _kill(self):
        worker = self._victim()
        worker.kill()
        self._replace(worker)

    def _leave(self):
        worker = self._victim()
        worker.stop()
        self._replace(worker)

    def _freeze(self):
        worker = self._victim()
        worker.freeze()
        self._frozen[worker] = time.monotonic() + _FROZEN_FOR

    def _broker_restart(self):
        for worker in self._running:
            worker.says("Started")  # Until then, no broker is a reason to exit.
        self._random.choice([self._broker.stop, self._broker.kill])()
        self._broker.start()

    def _compact(self):
        """Have the cleaner go over the checkpoints, until it has removed some of the newest."""
        fleet = self._fleet
        self._set({"segment.ms": 500, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 1000})
        before = {m.offset() for m in eventually(lambda: fleet.messages("checkpoints"))}
        eventually(lambda: before - {m.offset() for m in fleet.messages("checkpoints")}, 120)
        self._set({"segment.ms": 3_600_000})

    def _set(self, settings):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        topic = self._fleet.monitor.topic("checkpoints")
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        admin = self._broker.admin()
        admin.incremental_alter_configs([resource])[resource].result(60)


def check_alerts(live, replayed, provisional, spans):
    """None is lost, and any other comes from a provisional result and is no longer standing.

    A mute goes by when a worker raised an alert, and in a replay by its window. Stragglers put the
    two apart, so an alert at the edge of a mute may be held back by only one of them.
    """

    def near_a_mute(alert):
        index = datetime.fromisoformat(alert["window"]["start"]).timestamp() // 60
        ends = [end for span in spans for end in (span.after, span.until) if end is not None]
        return any(0 <= end - index <= _LAGGING_WINDOWS for end in ends)

    def place(alert):
        return alert["incident"], alert["state"], alert["window"]["start"]

    wanted, told = ({alert["id"] for alert in each} for each in (replayed, live))
    lost = [alert for alert in replayed if alert["id"] not in told]
    assert all(map(near_a_mute, lost)), [itemgetter("state", "window", "summary")(a) for a in lost]
    assert firing(live) == firing(replayed)
    extra = [alert for alert in live if alert["id"] not in wanted]
    for alert in extra:
        # An accept resolves an incident at once, though a window that waits may yet have ended it.
        accepted = alert["summary"].startswith("Accepted")
        # An incident that windows of wrong clocks ended fires again under a new id.
        revived = alert["state"] == "firing" and place(alert) in map(place, replayed)
        assert place(alert)[2] in provisional or accepted or revived or near_a_mute(alert), alert
    return len(lost), len(extra)


def run(folder, faults, seed, protocol="classic"):
    """Raise `AssertionError` unless every promise held. Return a line that says what was done."""
    blocks = {
        "window": {"grace": "10s", "idle": "2s"},
        "kafka": {"message.max.bytes": _MESSAGE_LIMIT} | _PROTOCOLS[protocol],
    }
    with Broker(folder / "broker") as broker, Fleet(broker, folder, PARTITIONS, **blocks) as fleet:
        chaos, traffic = Chaos(fleet, broker, seed), Traffic(fleet, seed)
        traffic.start()
        order = random.Random(seed)
        plan = [
            f for _ in range(faults // len(FAULTS) + 1) for f in order.sample(FAULTS, len(FAULTS))
        ]
        for at, fault in enumerate(plan[:faults]):
            chaos.strike(fault)
            if at % 2:
                chaos.operate()
        chaos.calm_down()
        traffic.finish()

        results, alerts, accounting = fleet.replay()
        shapes = list(map(itemgetter("window", "final"), results))
        eventually(lambda: list(map(itemgetter("window", "final"), fleet.results())) == shapes, 120)
        eventually(lambda: fleet.accounting() == accounting, 120)
        chaos.stop()
        alerts = fleet.replay()[1]  # Only now have the workers stored where each mute ended.
        # A result that stragglers in an earlier window changed has a higher revision.
        live, replayed = (
            [r | {"revision": 0} for r in each] for each in (fleet.results(), results)
        )
        assert_same(live, replayed)
        assert fleet.accounting() == accounting and accounting.read == traffic.records
        refused = {
            (headers["__connect.errors.partition"], headers["__connect.errors.offset"])
            for headers in (dict(message.headers()) for message in fleet.messages("rejected"))
        }
        assert len(refused) == accounting.late + accounting.rejected
        published = [json.loads(message.value()) for message in fleet.messages("results")]
        provisional = {result["window"]["start"] for result in published if not result["final"]}
        _, spans = read_controls(fleet.monitor, config_fingerprint(fleet.monitor, fleet.reference))
        muted, extra = check_alerts(fleet.alerts(), alerts, provisional, spans.values())
        assert alerts and not accounting.late and accounting.rejected and accounting.skipped
    return (
        f"{chaos.done.total()} faults {dict(chaos.done)} and {chaos.given.total()} accepts, mutes "
        f"and undos: {len(results)} windows equal the "
        f"replay's, {accounting}, {len(alerts) - muted} of its {len(alerts)} alerts, "
        f"and {extra} from provisional results."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--protocol", choices=_PROTOCOLS, default="classic")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="streamdrift-chaos-"))
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
    print(run(folder, options.faults, options.seed, options.protocol))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
