"""How partials and checkpoints of format 2 become those of the current format.

Format 2 closed a window for good when its watermark passed it, so those windows stay closed. Its
partials are cumulative, which makes them overlapping partials like any others.
"""

from typing import Any

from streamdrift.alerts.lifecycle import IncidentState
from streamdrift.alerts.reconciler import ReconcilerState
from streamdrift.alerts.state_machine import StateMachineState
from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.alerts.watchdog import Rate, WatchdogState
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.messages import (
    Cutoff,
    Message,
    Partial,
    PartitionNumber,
    PartitionProgress,
    Progress,
)
from streamdrift.engine.partials import PartialIndex
from streamdrift.engine.state import EvaluatorState, OpenWindow, Start, SummarizerState, WindowState
from streamdrift.records.stored import from_builtins
from streamdrift.windows.cutting import start_of
from streamdrift.windows.watermark import BEFORE_ALL, Watermark

Json = dict[str, Any]

_WATCHDOG_CAUSES = {"unusable": "rejected", "expired": "late", "silence": "silence"}


def upgrade_message(old: Any, content: bytes | None) -> Message:
    if content is None:
        return Progress(old["clock"], old["partitions"], [_progress(old)])
    partition, window, first_offset, offset = old
    return Partial(
        partition, window, first_offset, offset, WindowAccumulator.from_bytes(content).rows
    )


def upgrade_summarizer(old: Json, every: int | None) -> SummarizerState:
    partition, offset, since, reached = old["start"]
    closed = start_of(old["watermark"]["closed"], every)
    return SummarizerState(
        partition=partition,
        offset=offset,
        start=Start(reached),
        cutoff=closed if since is None else max(closed, since),
        accounting=old["accounting"],
        watermark=Watermark(closed, closed),
        open={window: OpenWindow(first, offset) for window, first in old["windows"]},
    )


def upgrade_evaluator(old: Json) -> EvaluatorState:
    every, reconciler, watchdog = old["every"], old["ledger"], old["watchdog"]
    clock = max((int(each["clock"]) for each in old["progress"].values()), default=0)
    # A wrong clock could close windows that were still to come. They open again.
    cutoff = min(start_of(old["sealed"], every), clock - clock % (every or 1))
    base = reconciler["sealed"]
    incidents = {
        kind: IncidentState(incident["firing"], incident["streak"], incident["critical"])
        for kind, incident in base["tracks"].items()
    }
    return EvaluatorState(
        every=every,
        partitions=old["partitions"],
        progress={number: _progress(each) for number, each in old["progress"].items()},
        windows={index: _window(each) for index, each in old["windows"].items()},
        cutoff=Cutoff(cutoff),
        sealed=old["sealed"] if every is None else cutoff // every,
        expired=old["expired"],
        reconciler=ReconcilerState(
            base=StateMachineState(
                incidents, base["slow"], base["latest"] and _verdict(base["latest"])
            ),
            base_index=base["latest"] and base["latest"]["index"],
            verdicts={index: _verdict(each) for index, each in reconciler["provisional"].items()},
            firing=reconciler["firing"],
            sent=reconciler["sent"],
            corrections=reconciler["corrections"],
        ),
        watchdog=WatchdogState(
            firing={_WATCHDOG_CAUSES[why]: each for why, each in watchdog["firing"].items()},
            incidents=watchdog["incidents"],
            # An open incident then lasts until good rows have come.
            rates={
                "late": Rate(bad=old["expired"], bad_since=clock),
                "rejected": Rate(bad_since=clock),
            },
            silent_at=watchdog["silent_at"],
        ),
    )


def upgrade_index(old: Json) -> PartialIndex:
    index = PartialIndex()
    for window, held in old["windows"].items():
        for partition, part in from_builtins(dict[PartitionNumber, Json], held["parts"]).items():
            index.add(int(window), partition, part["first_offset"], part["address"])
    return index


def _progress(old: Json) -> PartitionProgress:
    return PartitionProgress(
        partition=old["partition"],
        offset=old["offset"],
        rewind=old["rewind"],
        unsent=None if old["closed"] == BEFORE_ALL else old["closed"],
        watermark=BEFORE_ALL,
        passed=old["passed"],
        peak=old["closed"],
        cutoff=BEFORE_ALL,
        idle=old["idle"],
        active=old["active"],
        clock=old["clock"],
    )


def _window(old: Json) -> WindowState:
    rows, published = sum(part["rows"] for part in old["parts"].values()), old["published"]
    return WindowState(
        rows=rows,
        grew=old["grew"],
        grew_to=rows,
        changed=old["unpublished"],
        results=int(published > 0),
        published=published,
    )


def _verdict(old: Json) -> WindowVerdict:
    same = ("index", "window", "status", "strength", "severity", "findings", "shift", "trend")
    fields = [*(old[key] for key in same), old["invalid"], old["rejected"] + old["late"]]
    return from_builtins(WindowVerdict, fields)
