"""After an accept the accepted data is calm, and a later fault is found as well as before."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from streamdrift.engine import ResultBuilder, WindowAccumulator
from streamdrift.engine.accepting import Choice, learn, read_windows
from streamdrift.errors import ConfigError
from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.events import Alert
from streamdrift.reference.fitting import fit
from streamdrift.replay import Replay, RowSource
from tests.driver import make_monitor, minute

ROWS, ACCEPTED = 1_000, range(4, 10)

CHANGES = {
    "a small shift": lambda x: x + 0.5,
    "a wider spread": lambda x: 1.8 * x,
    "beyond the range": lambda x: x + 32,
    "a larger unit": lambda x: 60 * (x + 10),
    "a smaller unit": lambda x: (x + 10) / 1_000,
    "another shape": lambda x: 50 + 5 * np.abs(x),
}
FAULTS = {
    "shift": lambda x: x + 0.3 * x.std(),
    "spread": lambda x: x.mean() + 1.6 * (x - x.mean()),
    "frozen": lambda x: np.full_like(x, x[0]),
    "missing": lambda x: np.where(np.arange(len(x)) % 10, x, np.nan),
}


class Windows:
    """A `WindowStore` of batches."""

    def __init__(self, reference, batches):
        self.reference, self.batches = reference, batches

    def before(self, window):
        return reversed(range(min(window, len(self.batches))))

    def total(self, window):
        accumulator = WindowAccumulator()
        accumulator.add(self.batches[window], self.reference)
        return accumulator

    def accept(self, monitor, indexes, features=()):
        self.results = ResultBuilder(monitor, self.reference)
        assessor = self.results.baselines.assessor(0, self)
        choice = Choice(read_windows(assessor, indexes, self), list(features), set())
        self.results.baselines.adopt(
            learn(monitor, assessor, choice, ("a", 1, "", ""), indexes.stop)
        )

    def judge(self, indexes):
        windows = [(index, self.total(index), True) for index in indexes]
        return [each.result for each in self.results.build(windows, self)]


@cache
def reference():
    return fit(make_monitor(), Batch.concat([minute(index, ROWS) for index in range(-40, 0)]))


def changed(batch, *changes):
    x, y = batch.numeric
    for change in changes:
        x = change(x)
    return replace(batch, numeric=np.array([x, y]))


def accepted(change, features, fault=lambda x: x, windows=40):
    batches = [minute(index, ROWS) for index in range(windows)]
    batches[3:] = [changed(each, change) for each in batches[3:]]
    batches[14:] = [changed(each, fault) for each in batches[14:]]
    stream = Windows(reference(), batches)
    stream.accept(make_monitor(), ACCEPTED, features)
    return stream


@pytest.mark.parametrize("features", [(), ["x"]], ids=["all", "one"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_accepted_data_is_calm(change, features):
    results = accepted(change, features).judge(range(10, 40))
    assert [each.findings for each in results if each.status != "ok"] == []


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_later_fault_is_found(change, fault):
    for result in accepted(change, ["x"], fault, 16).judge([14, 15]):
        assert result.findings[0].features == ["x"]


def test_the_other_features_keep_their_own_baseline():
    batches = [changed(minute(index, ROWS), lambda x: x + 1) for index in range(12)]
    for batch in batches:
        batch.numeric[1] += 0.5
    stream = Windows(reference(), batches)
    stream.accept(make_monitor(), ACCEPTED, ["x"])
    (result,) = stream.judge([11])
    assert [name for name, each in result.features.items() if each.alert] == ["y"]
    assert result.features["x"].jensen_shannon < 0.08 < result.features["y"].jensen_shannon


def test_a_new_category_is_accepted_and_the_next_is_found():
    def renamed(index, names):
        batch = minute(index, ROWS)
        kinds = [names.get(each, each) for each in batch.categorical[0]]
        return replace(batch, categorical=(CategoricalColumn.of(kinds),))

    batches = [renamed(at, {"a": "new", "b": "newer" if at == 14 else "b"}) for at in range(15)]
    stream = Windows(reference(), batches)
    stream.accept(make_monitor(), ACCEPTED, ["kind"])
    assert [each.status for each in stream.judge(range(10, 15))] == ["ok"] * 4 + ["drift"]


def test_an_accept_that_would_blind_the_monitor_is_refused():
    stream = Windows(reference(), [changed(minute(at, ROWS), lambda x: x + 32) for at in range(10)])
    with pytest.raises(ConfigError, match=r"x fall into so few.*Refit"):
        stream.accept(make_monitor(thresholds={"rule": "three_sigma"}), ACCEPTED)


def test_a_feature_that_is_gone_can_be_accepted_and_its_return_is_found():
    batches = [minute(index, ROWS) for index in range(12)]
    batches[:11] = [changed(each, lambda x: x * np.nan) for each in batches[:11]]
    stream = Windows(reference(), batches)
    stream.accept(make_monitor(), ACCEPTED, ["x"])
    gone, back = stream.judge([10, 11])
    assert (gone.status, back.findings[0].kind) == ("ok", "missing")


def scored(first, stop, **changes):
    """Make minutes of 300 rows with a model's score, and change columns from the fourth on."""
    rng, at = np.random.default_rng(stop), np.arange(300 * first, 300 * stop)
    x, noise, z = rng.standard_normal((3, len(at)))
    times = pl.Series(200_000 * at).cast(pl.Datetime("us", "UTC"))
    columns = {"x": x, "y": 0.8 * x + 0.6 * noise, "z": z, "s": 1 / (1 + np.exp(-x - z / 2))}
    for name, change in changes.items():
        columns[name] = np.where(at < 900, columns[name], change(columns[name]))
    return pl.DataFrame({"t": times, **columns})


def fitted_with_a_score(**sections):
    source = {"topic": "t", "timestamp": "t", "numeric": ["x", "y", "z"], "score": "s"}
    monitor = make_monitor(input=source, **sections)
    return monitor, fit(monitor, decoded(monitor, scored(-30, 0)))


def decoded(monitor, frame):
    return Batch.concat([run.batch for _, run in RowSource(monitor, frame).read()])


def test_a_score_that_was_gone_during_an_accept_is_watched_when_it_is_back():
    monitor, fitted = fitted_with_a_score()
    frames = [scored(at, at + 1, s=lambda s: s * np.nan) for at in range(10)] + [scored(10, 11)]
    stream = Windows(fitted, [decoded(monitor, each) for each in frames])
    stream.accept(monitor, ACCEPTED)
    assert [len(each.blind_spots) for each in stream.judge([9, 10])] == [1, 0]


@pytest.mark.parametrize(
    "changes",
    [
        {"s": lambda s: 1 - s},
        {"s": lambda s: np.where(np.arange(len(s)) % 5, np.nan, s)},
        {"x": lambda x: x - 0.16, "y": lambda y: y + 0.16},
    ],
    ids=["an inverted score", "a score that is mostly gone", "a relation"],
)
def test_a_roll_keeps_an_incident_open_that_no_feature_s_own_values_show(changes):
    def told(**sections):
        monitor, fitted = fitted_with_a_score(alerts={"slow_drift": False}, **sections)
        events = Replay(RowSource(monitor, scored(0, 20, **changes)), fitted)
        return [(each.kind, each.state) for each in events if isinstance(each, Alert)]

    assert told(baseline={"every": "8m"}) == told() != []
