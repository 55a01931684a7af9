"""Choosing the windows that become the new normal, and learning a baseline from them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from streamdrift.alerts.causes import causes_of, features_of
from streamdrift.alerts.incidents import MAX_PATIENCE
from streamdrift.config import Monitor
from streamdrift.detectors.faults import FaultTests
from streamdrift.engine.assessor import Assessed, Assessor
from streamdrift.engine.fingerprint import config_fingerprint
from streamdrift.engine.lookback import WindowStore
from streamdrift.errors import ConfigError
from streamdrift.records.controls import Accept
from streamdrift.records.events import Alert, to_datetime
from streamdrift.records.measures import Assessment
from streamdrift.reference.rebasing import AcceptedWindows, rebase, unresolved_features
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL
from streamdrift.wording import listing

# More windows than this are sampled evenly, which bounds the time and memory that learning takes.
_MAX_WINDOWS = 120
# A rolling baseline needs this share of its period's windows, so that it sees a whole cycle.
_MIN_ROLLED = 0.5
# So many drifting windows are enough to show whether a new baseline would still flag them.
_RECHECKED = 6


class Standing(NamedTuple):
    """Where a live monitor stands."""

    first: int
    """The first window without a result."""
    assessor: Assessor
    """That of the baseline in force."""
    store: WindowStore
    incidents: list[tuple[Alert, int]]
    """Each open incident of drift, and the window in which it last began."""


class Choice(NamedTuple):
    windows: list[Assessed]
    features: list[str]
    """Empty for all of them, and the model's outputs."""
    drifting: set[str]
    """Those that are not accepted, and drift in the same windows."""
    without_first: bool = False
    """The windows are an incident's, less the one in which it began."""


def choose(
    monitor: Monitor,
    standing: Standing,
    features: Sequence[str],
    start: int | None,
    stop: int | None,
) -> Choice:
    """Take the windows between two times, or by default those of the features' incidents."""
    if start is None and stop is None:
        windows, without_first = _of_incidents(monitor, standing, features)
    else:
        windows, without_first = _between(monitor, standing, start, stop), False
    others = {name for alert, _ in standing.incidents for name in alert.features} - set(features)
    drifting = others if features else set()
    # Only windows in which the rest are calm show how the accepted features relate to them.
    calm = [each for each in windows if drifting.isdisjoint(_flagged(monitor, each.assessment))]
    if 2 * len(calm) >= len(windows):
        return Choice(calm, list(features), set(), without_first)
    return Choice(windows, list(features), drifting, without_first)


def _between(
    monitor: Monitor, standing: Standing, start: int | None, stop: int | None
) -> list[Assessed]:
    held, every = list(standing.store.before(standing.first))[::-1], monitor.window.every
    low, high = BEFORE_ALL if start is None else start, AFTER_ALL if stop is None else stop

    def within(index: int) -> bool:
        span = (index * every, (index + 1) * every) if every else standing.store.total(index).span
        return span is not None and low <= span[0] and span[1] <= high

    if windows := read_windows(standing.assessor, list(filter(within, held)), standing.store):
        return windows
    since = ""
    if held and every:
        since = f" Summaries are kept from {to_datetime(held[0] * every):%Y-%m-%d %H:%M} UTC on."
    raise ConfigError(f"No whole, judged window lies in that range.{since}")


def _of_incidents(
    monitor: Monitor, standing: Standing, features: Sequence[str]
) -> tuple[list[Assessed], bool]:
    """Return the windows since the latest incident began, and whether its first is left out."""
    beginnings = [
        index
        for alert, index in standing.incidents
        if not features or not set(features).isdisjoint(alert.features)
    ]
    if not beginnings:
        subject = f" in {listing(list(features))}" if features else ""
        raise ConfigError(
            f"{monitor.name} has no open incident of drift{subject}. To accept windows all the "
            "same, name them with --from and --to."
        )
    began = max(beginnings)
    held = list(takewhile(lambda index: index >= began, standing.store.before(standing.first)))
    windows = read_windows(standing.assessor, held[::-1], standing.store)
    if not windows:
        raise ConfigError("The incident has no whole, judged window yet. Try again after the next.")
    # The change may have come in the middle of its first window.
    later = [each for each in windows if each.subject.windows[0] > began]
    return (later, True) if later else (windows, False)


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


def steady(monitor: Monitor, windows: list[Assessed]) -> Choice | None:
    """Return what a rolling baseline may learn from, if that is enough.

    An incident is open only while its cause has been seen lately. So a feature that was flagged
    more than once of late is left out, and so is each window in which another one was.
    """
    flagged = [_flagged(monitor, each.assessment) for each in windows]
    lately = Counter(chain(*flagged[-max(MAX_PATIENCE, monitor.alerts.good_windows) :]))
    drifting = {name for name, times in lately.items() if times > 1}
    features = [name for name in monitor.input.features if name not in drifting]
    calm = [each for each, named in zip(windows, flagged, strict=True) if named <= drifting]
    covered = sum(len(each.subject.windows) for each in calm)
    if not features or covered < _MIN_ROLLED * min(monitor.rolling_windows, _MAX_WINDOWS):
        return None
    return Choice(calm, features if drifting else [], drifting)


def absorbs(monitor: Monitor, choice: Choice, old: Assessor, new: Assessor) -> bool:
    """Would a new baseline hide one of the features that were to go on drifting?

    A drift may show only in how a feature relates to the others, whose baselines have moved.
    """
    latest = [each.subject for each in choice.windows if each.assessment.status == "drift"]
    if not (latest := latest[-_RECHECKED:]):
        return False
    return any(
        choice.drifting & (_flagged(monitor, before) - _flagged(monitor, after))
        for before, after in zip(
            old.without_history(latest), new.without_history(latest), strict=True
        )
    )


def learn(
    monitor: Monitor,
    assessor: Assessor,
    choice: Choice,
    given: tuple[str, int, str, str],
    first: int,
) -> Accept:
    """`assessor` has the baseline in force. `given` holds the fields of a `Control`."""
    every, subjects = monitor.window.every, [each.subject for each in choice.windows]
    windows = AcceptedWindows(
        [each.summary.discounted() for each in subjects],
        [every and each.middle * every for each in subjects],
        choice.features,
        choice.drifting,
    )
    baseline = rebase(monitor, assessor.fitted, assessor.reference.baseline, windows)
    calibration = baseline.calibration_for(monitor.window)
    blind = unresolved_features(assessor.fitted, baseline)
    if blind and FaultTests.of(calibration, monitor.thresholds) is None:
        raise ConfigError(
            f"The new values of {listing(blind)} fall into so few of the reference's bins that "
            "this monitor could not see them change again. Refit it: streamdrift fit --from."
        )
    history = assessor.accept.history if assessor.accept else BEFORE_ALL
    oldest, scheduled = subjects[0].windows[0], not given[1]
    return Accept(
        *given,
        fingerprint=config_fingerprint(monitor, assessor.fitted),
        first=first,
        features=choice.features,
        oldest=oldest,
        windows=sum(len(each.windows) for each in subjects),
        rows=sum(each.summary.rows for each in subjects),
        baseline=assessor.fitted.dump_baseline(baseline),
        history=history if scheduled else max(history, oldest),
    )


def _flagged(monitor: Monitor, found: Assessment) -> set[str]:
    """Return the features and outputs at fault in a window. A vague drift stands for all."""
    named = set(features_of(cause for each in found.findings for cause in causes_of(each)))
    named.update(name for name, each in found.features.items() if (each.strength or 0) > 1)
    named = named or set(monitor.input.features if found.status == "drift" else ())
    return named.union(monitor.input.outputs if found.blind_spots else ())
