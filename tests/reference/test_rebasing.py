"""After an accept the accepted data is calm, and a later fault is found as well as before."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streamdrift.engine import ResultBuilder, WindowAccumulator
from streamdrift.engine.accepting import Choice, learn, read_windows
from streamdrift.errors import ConfigError
from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.reference.fitting import fit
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
