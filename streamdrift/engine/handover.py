"""Where one evaluator leaves off, so that its successor loses no row.

The successor may have another reference, so it cannot use the old partials. It reads the rows
again: those of unfinished windows to judge them, and those of the other revisable windows so that
a late row can still revise a whole window.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamdrift.alerts.lifecycle import supersede
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Windowing
from streamdrift.engine.codec import read_evaluator, write_evaluator
from streamdrift.engine.partials import PartialIndex
from streamdrift.engine.state import EvaluatorState
from streamdrift.records.events import Alert
from streamdrift.windows.cutting import start_of
from streamdrift.windows.watermark import BEFORE_ALL

MAX_REREAD = 10_000_000
"""Records read again for the sake of finished windows: about half a minute of one worker's time."""


@dataclass(frozen=True)
class Handover:
    offsets: dict[int, int] = field(default_factory=dict)
    """Where to read each partition from."""
    reached: dict[int, int] = field(default_factory=dict)
    """The offsets up to which records have been accounted for."""
    since: int = BEFORE_ALL
    """Windows that end by this time have a result that covers all those records."""
    cutoff: int = BEFORE_ALL
    """Every row from this time on lies at or after `offsets`."""
    windows: int = 0
    """Under row-count windows, how many are finished."""
    alerts: list[Alert] = field(default_factory=list)
    """A resolution for each incident that is firing."""
    snapshot: bytes | None = None
    """The successor's evaluator starts from this, so that finished windows do not page again."""


def handover(snapshot: bytes, oldest: Mapping[int, int], successor: Windowing) -> Handover:
    """`oldest` is the first offset that each input partition still holds."""
    state, index = read_evaluator(snapshot)
    progress, timed = state.progress.values(), state.every and successor.every
    reached = {each.partition: each.offset for each in progress}
    offsets = {each.partition: each.rewind for each in progress}
    front = max((each.passed for each in progress), default=BEFORE_ALL)
    # Alerts have yet to hear of the windows from `first_new` on. Those from `first_changed` on may
    # have rows that no result covers.
    uncounted = [
        window
        for window, held in state.windows.items()
        if (held.changed or window in state.completeness.waiting)
        and held.status is None
        and held.rows >= MIN_ROWS  # A few strays from long ago must not bring history back.
    ]
    first_new = min([front, *uncounted])
    changed = [window for window, held in state.windows.items() if held.changed]
    unsent = [each.unsent for each in progress if each.unsent is not None]
    first_changed = min([first_new, *changed, *unsent])

    cutoff = state.cutoff.time
    for window in sorted(state.windows, reverse=True):
        starts = index.starts(window)
        wider = {number: min(at, starts.get(number, at)) for number, at in offsets.items()}
        affordable = sum(reached.values()) - sum(wider.values()) <= MAX_REREAD
        whole = all(start >= oldest.get(number, 0) for number, start in starts.items())
        needed = window >= first_new and (window <= front + 1 or state.windows[window].changed)
        if needed or (timed and affordable and whole):
            offsets = wider
        elif window < first_new:
            cutoff = max(cutoff, start_of(window + 1, state.every))
            break

    fresh = EvaluatorState(successor.every)
    fresh.controls.adopted = state.controls.adopted  # So that mutes hold from its first window on.
    if timed and successor.every and first_new > BEFORE_ALL:
        fresh.reconciler.base_index = start_of(first_new, state.every) // successor.every - 1
    return Handover(
        offsets=offsets,
        reached=reached,
        since=start_of(first_changed, state.every),
        cutoff=cutoff,
        windows=0 if state.every else max(first_changed, 0),
        alerts=[supersede(alert) for alert in state.firing],
        snapshot=write_evaluator(fresh, PartialIndex()),
    )


def alerts_only(snapshot: bytes) -> bytes:
    """Return the snapshot of an evaluator that has the same incidents, and has read nothing."""
    state, _ = read_evaluator(snapshot)
    kept = EvaluatorState(state.every, reconciler=state.reconciler, watchdog=state.watchdog)
    kept.controls = state.controls
    kept.completeness.reversals = state.completeness.reversals
    return write_evaluator(kept, PartialIndex())
