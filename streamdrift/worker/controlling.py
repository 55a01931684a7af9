"""Giving a monitor an accept or a mute through Kafka. Each function says what it did."""

import getpass
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from streamdrift.config import Monitor
from streamdrift.engine import config_fingerprint
from streamdrift.engine.accepting import Standing, choose, learn
from streamdrift.engine.assessor import Assessor
from streamdrift.engine.baselines import accept_in_force
from streamdrift.engine.muting import mutes_in_force
from streamdrift.errors import ConfigError, suggest
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.partial_store import TopicPartialStore
from streamdrift.records.controls import AnyControl, Mute, Undo
from streamdrift.records.events import to_datetime
from streamdrift.reference import Reference
from streamdrift.reference.rebasing import unresolved_features
from streamdrift.wording import listing, utc_time
from streamdrift.worker.evaluate_task import look_ahead
from streamdrift.worker.store import CheckpointStore

MAX_REASON = 500


def mute(monitor: Monitor, features: Sequence[str], duration: int, why: str) -> str:
    """A new mute of a feature replaces its old one, so that a mute can be shortened."""
    _check(monitor, features, why)
    if duration <= 0:
        raise ConfigError("A mute must last for some time. To end one, use unmute.")
    subjects: Sequence[str | None] = features or [None]
    with _store_of(monitor) as store:
        old = [each for each in _mutes(store) if each.feature in subjects]
        until = _now() + duration
        new = [Mute(*_given(why), feature, until) for feature in subjects]
        _write(store, [*new, *(Undo(*_given(why), each.id) for each in old)])
    return f"Muted {_subject(monitor, features)} until {utc_time(to_datetime(until))}."


def unmute(monitor: Monitor, features: Sequence[str], why: str) -> str:
    _check(monitor, features, why)
    with _store_of(monitor) as store:
        mutes = _mutes(store)
        ended = [each for each in mutes if not features or each.feature in features]
        _write(store, [Undo(*_given(why), each.id) for each in ended])
    subject = _subject(monitor, features)
    whole = features and any(each.feature is None for each in mutes)
    still = " The whole monitor is still muted: unmute it without a feature." if whole else ""
    return (f"Unmuted {subject}." if ended else f"There is no mute of {subject}.") + still


def accept(
    monitor: Monitor,
    reference: Reference,
    features: Sequence[str],
    start: int | None,
    stop: int | None,
    why: str,
) -> str:
    _check(monitor, features, why)
    with _store_of(monitor) as store, _standing(store, reference) as standing:
        choice = choose(monitor, standing, features, start, stop)
        new = learn(monitor, standing.assessor, choice, _given(why), standing.first)
        # Workers could not get past an accept that they fail on, so it is tried out here first.
        trial = Assessor(monitor, reference, new)
        trial.without_history([choice.windows[-1].subject])
        _write(store, [new])
    said = (
        f"Accepted {new.rows:,} rows in {new.windows:,} window{'s' * (new.windows > 1)} as the new "
        f"normal of {_subject(monitor, features)}."
    )
    if choice.without_first:
        said += " The incident's first window is left out, as the change may have come within it."
    if beyond := unresolved_features(reference, trial.reference.baseline):
        said += (
            f" The reference's bins no longer fit {listing(beyond)}. Level, spread and faults are "
            "still watched, but shape and relations to other features only after a refit."
        )
    if others := sorted(choice.drifting.intersection(monitor.input.features)):
        said += (
            f" {listing(others)} drifted in the same windows, so relations that involve both are "
            "not watched. Accept again once that is over."
        )
    return said


def undo_accept(monitor: Monitor, reference: Reference, features: Sequence[str], why: str) -> str:
    """Accepts build on each other, so only the last one can be taken back."""
    _check(monitor, features, why)
    with _store_of(monitor) as store, _standing(store, reference) as standing:
        last = accept_in_force(store.controls.all(), config_fingerprint(monitor, reference))
        if last is None:
            raise ConfigError(f"{monitor.name} has no accept to undo.")
        subject = _subject(monitor, last.features)
        if features and set(features) != set(last.features):
            raise ConfigError(f"The last accept is of {subject}, and must be undone first.")
        _write(store, [Undo(*_given(why), last.id, standing.first)])
    return f"Took back the accept of {subject} from {utc_time(to_datetime(last.at))}."


@contextmanager
def _store_of(monitor: Monitor) -> Iterator[CheckpointStore]:
    cluster = Cluster.of(monitor)
    if not cluster.partitions(topic := monitor.topic("checkpoints")):
        raise ConfigError(
            f"{monitor.name} has never run on {cluster.servers}: there is no {topic}."
        )
    with closing(CheckpointStore(monitor, cluster)) as store:
        store.table.catch_up()
        yield store


@contextmanager
def _standing(store: CheckpointStore, reference: Reference) -> Iterator[Standing]:
    """Follow the evaluator from its checkpoint to the present, without publishing anything."""
    epoch = store.epoch
    if epoch is None or epoch.fingerprint != config_fingerprint(store.monitor, reference):
        raise ConfigError(
            f"{store.monitor.name} last ran with another reference or window than this monitor "
            "file gives. Use the files that its workers use."
        )
    with closing(TopicPartialStore(store.cluster, store.monitor.topic("partials"))) as partials:
        yield look_ahead(store, epoch, reference, partials).standing()


def _check(monitor: Monitor, features: Sequence[str], why: str) -> None:
    known = (*monitor.input.features, *monitor.input.outputs)
    for name in features:
        if name not in known:
            raise ConfigError(f"{monitor.name} has no feature {name!r}.{suggest(name, known)}")
    if len(why) > MAX_REASON:
        raise ConfigError(f"The reason is over {MAX_REASON} characters, the limit.")


def _write(store: CheckpointStore, controls: Sequence[AnyControl]) -> None:
    for control in controls:
        store.controls.add(control)
    store.producer.flush()


def _mutes(store: CheckpointStore) -> list[Mute]:
    return mutes_in_force(store.controls.all(), _now())


def _given(why: str) -> tuple[str, int, str, str]:
    try:
        who = getpass.getuser()
    except (OSError, KeyError):  # A container's user may have no name.
        who = "an operator"
    return uuid.uuid4().hex[:24], _now(), who, why


def _now() -> int:
    return time.time_ns() // 1_000


def _subject(monitor: Monitor, features: Sequence[str]) -> str:
    return f"{listing(list(features))} in {monitor.name}" if features else monitor.name
