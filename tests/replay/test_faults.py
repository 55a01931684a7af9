from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import streamdrift
from streamdrift import ConfigError, Fault, InputError
from streamdrift.records.batch import Batch
from streamdrift.replay import RowSource, read_reference_rows
from streamdrift.replay.faults import FaultInjector
from tests import loans

FEATURES = {"numeric": ["age", "income"], "categorical": ["region"]}
CALM = loans.applications(48, 8)
AT = loans.at(52)


@pytest.fixture(scope="module")
def timed():
    return streamdrift.fit(loans.reference(), **FEATURES, timestamp="timestamp", every="1h")


@pytest.fixture(scope="module")
def counted():
    return streamdrift.fit(loans.reference(), **FEATURES, rows=400)


def tampered(monitor, fault, cuts=()):
    source = RowSource(monitor.settings, CALM)
    batch, _, _ = read_reference_rows(source)
    injector = FaultInjector(fault, source, monitor.reference)
    bounds = [0, *sorted(cuts), len(batch)]
    after = Batch.concat([injector(batch[a:b]) for a, b in pairwise(bounds)])
    columns = dict(zip(FEATURES["numeric"], after.numeric, strict=True))
    return pl.DataFrame({**columns, "region": after.categorical[0].to_series()}).fill_nan(None)


@pytest.mark.parametrize(
    ("kind", "feature", "by", "expected"),
    [
        ("shift", "income", -5, pl.col("income") - 5),
        ("shift", "income", "0.5sd", pl.col("income") + loans.reference()["income"].std(0) / 2),
        ("scale", "income", "100", pl.col("income") * 100),
        ("nulls", "income", None, pl.lit(None)),
        ("nulls", "region", None, pl.lit(None)),
        ("frozen", "income", None, pl.lit(loans.reference()["income"].mean())),
        ("frozen", "region", None, pl.lit("north")),
        ("frozen", "region", "west", pl.lit("west")),
    ],
)
def test_a_fault_changes_its_feature_while_it_lasts(timed, kind, feature, by, expected):
    during = pl.col("timestamp").is_between(AT, loans.at(54), closed="left")
    changed = pl.when(during).then(expected).otherwise(feature).alias(feature)
    after = tampered(timed, Fault(kind, feature, at=AT, until="2026-03-03T06:00", by=by))
    assert_frame_equal(after, CALM.with_columns(changed).select(after.columns))


def test_a_shuffle_keeps_each_windows_values_and_breaks_their_links(timed):
    after = tampered(timed, Fault("shuffle", "income", at=AT))
    by_window = [np.sort(each["income"].to_numpy().reshape(8, -1)) for each in (after, CALM)]
    assert np.array_equal(*by_window)
    assert abs(after[1_600:].select(pl.corr("age", "income")).item()) < 0.1


@given(cuts=st.lists(st.integers(0, len(CALM)), max_size=6), by_time=st.booleans())
def test_the_rows_struck_do_not_depend_on_batches(timed, counted, cuts, by_time):
    monitor, at = (timed, AT) if by_time else (counted, "row:1600")
    fault = Fault("nulls", ["income", "region"], at=at, share=0.2)
    whole = tampered(monitor, fault)
    assert_frame_equal(tampered(monitor, fault, cuts), whole)
    assert whole["region"].null_count() == pytest.approx(0.2 * 1_600, rel=0.2)


@pytest.mark.parametrize("kind", ["shift", "scale", "nulls", "frozen", "shuffle"])
def test_each_fault_is_caught_in_its_first_window(timed, kind):
    trial = timed.backtest(CALM, fault=Fault(kind, "income", at=AT)).trial
    assert (trial.delay.windows, trial.delay.time) == (1, timedelta(hours=1))
    assert (trial.noticed, len(trial.windows), trial.outside) == (4, 4, [])


def test_the_delay_runs_from_the_fault_to_the_alert(timed, counted):
    fault = Fault("shift", "income", at=AT + timedelta(minutes=15), by="2sd")
    trial = timed.backtest(CALM, fault=fault, alerts={"fire_after": 3}).trial
    assert (str(trial.first_noticed), str(trial.delay)) == (
        "1 window (45 min)",
        "3 windows (2 h 45 min)",
    )
    trial = counted.backtest(CALM, fault=Fault("scale", "age", at="row:1700")).trial
    assert str(trial.delay) == "1 window (300 rows)"


def test_an_alert_about_another_feature_is_no_catch(timed):
    data = loans.applications(48, 8, richer=[49, 54])
    trial = timed.backtest(data, fault=Fault("nulls", "region", at=AT, share=1e-9)).trial
    assert trial.alert is None
    assert [alert.window.start for alert in trial.outside] == [loans.at(49)]
    assert trial.describe()[1].startswith("Missed")


def test_a_fault_fires_while_another_incident_is_open(timed):
    data = loans.applications(48, 8, richer=range(50, 56))
    trial = timed.backtest(data, fault=Fault("nulls", "region", at=AT)).trial
    assert (trial.masked, trial.alert.features, trial.delay.windows) == (False, ["region"], 1)


def test_a_fault_that_an_open_incident_has_told_of_is_masked(timed):
    data = loans.applications(48, 8, richer=range(50, 56))
    trial = timed.backtest(data, fault=Fault("shift", "income", at=AT, by=1)).trial
    assert (trial.masked, trial.alert, trial.first_noticed.windows) == (True, None, 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault("shift", "incme", AT), "Did you mean 'income'"),
        (Fault("shift", "region", AT), "categorical"),
        (Fault("drop", "age", AT), "Choose from shift"),
        (Fault("scale", "age", AT, by="1sd"), "Write a number"),
        (Fault("shift", "age", AT, by="nan"), "Write a number"),
        (Fault("nulls", "age", AT, by=0.2), "share"),
        (Fault("nulls", "age", AT, share=20), "at most 1"),
        (Fault("nulls", "age", "noon"), "Write a time"),
        (Fault("nulls", "age", "window:3"), "no numbers"),
        (Fault("nulls", "age", AT, until=loans.at(50)), "ends before it begins"),
    ],
)
def test_a_wrong_fault_is_refused_with_the_fix(timed, fault, message):
    with pytest.raises(ConfigError, match=message):
        timed.backtest(CALM, fault=fault)


def test_a_fault_that_strikes_nothing_is_no_miss(timed, counted):
    with pytest.raises(InputError, match="struck no row"):
        timed.backtest(CALM, fault=Fault("nulls", "age", "2030-01-01"))
    with pytest.raises(ConfigError, match="no times"):
        counted.backtest(CALM, fault=Fault("nulls", "age", AT))
