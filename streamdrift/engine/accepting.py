"""Choosing the windows that become the new normal, and learning a baseline from them."""

from collections.abc import Sequence
from typing import NamedTuple

from streamdrift.alerts.incidents import MAX_PATIENCE
from streamdrift.config import Monitor
from streamdrift.engine.assessor import Assessed, Assessor
from streamdrift.engine.lookback import WindowStore
from streamdrift.errors import ConfigError
from streamdrift.records.controls import Accept
from streamdrift.records.events import Alert, to_datetime
from streamdrift.reference import Reference
from streamdrift.reference.rebasing import rebase
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL
from streamdrift.wording import listing

# More windows than this are sampled evenly, which bounds the time and memory that learning takes.
_MAX_WINDOWS = 120
# A rolling baseline needs this share of its period's windows, so that it sees a whole cycle.
_MIN_ROLLED = 0.5


class Standing(NamedTuple):
    """Where a live monitor stands."""

    first: int
    """The first window without a result."""
    assessor: Assessor
    """That of the baseline in force."""
    store: WindowStore
    incidents: list[tuple[Alert, int]]
    """Each open incident of drift, and the window in which it last began."""


def choose_windows(
    monitor: Monitor,
    standing: Standing,
    features: Sequence[str],
    start: int | None,
    stop: int | None,
) -> list[Assessed]:
    """Return the windows between two times, or by default those of the features' incidents."""
    held, every = list(standing.store.before(standing.first))[::-1], monitor.window.every
    if start is not None or stop is not None:
        low, high = BEFORE_ALL if start is None else start, AFTER_ALL if stop is None else stop

        def within(index: int) -> bool:
            span = (
                (index * every, (index + 1) * every) if every else standing.store.total(index).span
            )
            return span is not None and low <= span[0] and span[1] <= high

        if windows := read_windows(standing.assessor, list(filter(within, held)), standing.store):
            return windows
        since = ""
        if held and every:
            oldest = to_datetime(held[0] * every)
            since = f" Summaries are kept from {oldest:%Y-%m-%d %H:%M} UTC on."
        raise ConfigError(f"No whole, judged window lies in that range.{since}")
    began = [
        index
        for alert, index in standing.incidents
        if not features or not set(features).isdisjoint(alert.features)
    ]
    if not began:
        subject = f" in {listing(list(features))}" if features else ""
        raise ConfigError(
            f"{monitor.name} has no open incident of drift{subject}. To accept windows all the "
            "same, name them with --from and --to."
        )
    windows = read_windows(
        standing.assessor, [at for at in held if at >= max(began)], standing.store
    )
    if not windows:
        raise ConfigError("The incident has no whole, judged window yet. Try again after the next.")
    # The change may have come in the middle of its first window.
    return [each for each in windows if each.subject.windows[0] > max(began)] or windows


def read_windows(assessor: Assessor, indexes: Sequence[int], store: WindowStore) -> list[Assessed]:
    """Assess some windows again, and return the whole, judged ones, none of which share rows."""
    step = -(-len(indexes) // _MAX_WINDOWS) or 1
    chosen = sorted({*indexes[::-step], *indexes[-MAX_PATIENCE:]})
    found: list[Assessed] = []
    for start in range(0, len(chosen), assessor.stack_size):
        totals = ((index, store.total(index)) for index in chosen[start:][: assessor.stack_size])
        for each in assessor.assess([pair for pair in totals if pair[1].rows], store):
            judged = each.assessment.status != "insufficient_data" and each.subject.coverage == 1
            if judged and not (found and each.subject.windows[0] <= found[-1].subject.windows[-1]):
                found.append(each)
    return found


def steady(monitor: Monitor, windows: list[Assessed]) -> tuple[list[Assessed], list[str]]:
    """Return the windows and the features that a rolling baseline may learn from.

    An incident is open only while its cause has been seen lately. So leaving out what was flagged
    in the latest windows leaves out every open incident.
    """
    flagged = [_flagged(monitor, each) for each in windows]
    lately = set().union(*flagged[-max(MAX_PATIENCE, monitor.alerts.good_windows) :])
    features = [name for name in monitor.input.features if name not in lately]
    calm = [each for each, named in zip(windows, flagged, strict=True) if named <= lately]
    covered = sum(len(each.subject.windows) for each in calm)
    enough = covered >= _MIN_ROLLED * min(monitor.rolling_windows, _MAX_WINDOWS)
    return (calm, features if lately else []) if features and enough else ([], [])


def learn(
    monitor: Monitor,
    reference: Reference,
    windows: Sequence[Assessed],
    features: Sequence[str],
    given: tuple[str, int, str, str],
    first: int,
    fingerprint: str,
) -> Accept:
    """`reference` has the baseline in force. `given` holds the fields of a `Control`."""
    every, subjects = monitor.window.every, [each.subject for each in windows]
    drifting = set().union(*(_flagged(monitor, each) for each in windows[-2:]))
    baseline = rebase(
        monitor,
        reference,
        [each.summary.discounted() for each in subjects],
        [every and each.middle * every for each in subjects],
        features,
        drifting - set(features) if features else set(),
    )
    return Accept(
        *given,
        fingerprint=fingerprint,
        first=first,
        features=list(features),
        oldest=subjects[0].windows[0],
        windows=sum(len(each.windows) for each in subjects),
        rows=sum(each.summary.rows for each in subjects),
        baseline=reference.dump_baseline(baseline),
    )


def _flagged(monitor: Monitor, window: Assessed) -> set[str]:
    """Return the features and outputs that a window's findings name. No name stands for all."""
    found = window.assessment
    named = {name for name, each in found.features.items() if each.alert}
    named.update(name for finding in found.findings for name in finding.features)
    return named or set(monitor.input.features if found.status == "drift" else ())
