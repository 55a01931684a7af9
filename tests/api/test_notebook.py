import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import streamdrift
from streamdrift import ConfigError
from streamdrift.records.events import to_json
from tests import commands, loans


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return loans.write_project(tmp_path_factory.mktemp("loans"))


@pytest.fixture(scope="module")
def monitor(project):
    return streamdrift.load(project / "monitor.yaml")


@pytest.fixture(scope="module")
def backtest(monitor):
    return monitor.backtest(loans.analysis())


def test_importing_the_package_imports_nothing_heavy():
    code = "import streamdrift, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"streamdrift"} == {"streamdrift", "numpy", "polars", "faust"} & set(loaded.split())


def test_every_exported_name_resolves(monkeypatch):
    monkeypatch.setattr("os.environ", dict(os.environ))  # The worker sets thread limits.
    assert [getattr(streamdrift, name).__name__ for name in dir(streamdrift)] == streamdrift.__all__


def test_features_and_window_are_chosen_when_left_out():
    monitor = streamdrift.fit(loans.reference().to_pandas())
    source = monitor.settings.input
    assert (source.features, source.score) == (("age", "income", "region"), "y_pred_proba")
    assert monitor.backtest(loans.analysis()).drifted
    assert "watches age, income and region" in repr(monitor)


def test_pandas_polars_and_files_give_one_reference_and_one_table(project, monitor, backtest):
    for read in (pd.read_csv, pl.read_csv, str):
        fitted = streamdrift.fit(read(project / "reference.csv"), project / "monitor.yaml")
        table = fitted.backtest(read(project / "analysis.csv")).to_df()
        assert isinstance(table, pd.DataFrame if read is pd.read_csv else pl.DataFrame)
        assert list(table["status"]) == [result.status for result in backtest.results]
    assert_frame_equal(
        pl.from_pandas(backtest.to_pandas()), backtest.to_polars(), check_dtypes=False
    )


def test_the_command_line_uses_the_reference_saved_from_keywords(tmp_path, project):
    monitor = streamdrift.fit(
        loans.reference(), numeric=["age", "income"], timestamp="timestamp", every="2h"
    )
    assert monitor.save(tmp_path / "new.yaml") == tmp_path / "new.reference"
    done = commands.streamdrift(
        "replay", tmp_path / "new.yaml", project / "analysis.parquet", "--json"
    )
    ours = [json.loads(to_json(each)) for each in monitor.backtest(loans.analysis()).results]
    assert [json.loads(line) for line in done.stdout.splitlines()] == ours


def test_saving_never_replaces_a_monitor_file_or_data(project, monitor):
    with pytest.raises(ConfigError, match="exists"):
        monitor.save(project / "monitor.yaml")
    with pytest.raises(ConfigError, match="another monitor's"):
        monitor.save(project / "loans.yaml")
    with pytest.raises(ConfigError, match="one of the inputs"):
        monitor.backtest(project / "analysis.parquet").export(project / "analysis.parquet")
    assert (project / "monitor.yaml").read_text() == loans.MONITOR


def test_a_backtest_takes_a_range_and_overrides_and_changes_nothing(monitor):
    limits = [{"metric": "mean", "feature": "age", "above": 1}]
    span = {"start": "2026-03-03T02:00", "stop": loans.at(54)}
    tried = monitor.backtest(
        loans.analysis(), **span, every=timedelta(hours=2), thresholds={"limits": limits}
    )
    assert [(each.window.rows, each.status) for each in tried.results] == [(800, "drift")] * 2
    assert not monitor.backtest(loans.analysis(), **span).drifted


def test_the_first_figure_has_both_periods_the_band_and_the_alerts(backtest):
    figure = backtest.plot()
    assert [note.text for note in figure.layout.annotations] == ["Reference", "Analysis"]
    band, line, marks = figure.data[-3:]
    errors = [result.reconstruction_error for result in backtest.results]
    assert line.y == pytest.approx([error.value for error in errors], abs=1e-6)
    assert max(band.y) == pytest.approx(max(error.upper for error in errors), abs=1e-6)
    assert len(marks.x) == sum(error.alert for error in errors) > 0


@pytest.mark.parametrize("what", ["features", "magnitude", "effects", "performance"])
def test_each_figure_is_valid_plotly(backtest, what):
    assert json.loads(backtest.plot(what).to_json())["data"]


def test_the_shaded_area_is_the_directional_effect(backtest):
    _, _, raises, lowers = backtest.plot_distribution("income", 30).data
    area = sum((bars.y * bars.width).sum() for bars in (raises, lowers))
    assert area == pytest.approx(backtest.results[30].shift.directional_effect, abs=0.01)


def test_a_pair_is_drawn_only_for_a_joint_finding(backtest):
    layout = backtest.plot_pair().layout
    assert {layout.xaxis.title.text, layout.yaxis.title.text} == {"age", "income"}
    with pytest.raises(ConfigError, match="No finding"):
        backtest.plot_pair(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda backtest: backtest.plot("income"), "Choose from reconstruction"),
        (lambda backtest: backtest.plot_distribution("incme"), "Did you mean 'income'"),
        (lambda backtest: backtest.plot_distribution("age", "2020-01-01"), "No window"),
        (lambda _: streamdrift.fit("monitor.yaml", "reference.csv"), "data comes first"),
        (lambda _: streamdrift.fit(loans.reference(), "monitor.yaml", rows=5), "not both"),
        (lambda _: streamdrift.fit(loans.reference(), numeric="age", every="soon"), "duration"),
    ],
)
def test_a_wrong_call_names_the_fix(backtest, call, message):
    with pytest.raises(ConfigError, match=message):
        call(backtest)


def test_a_fault_in_a_topic_of_several_partitions_goes_as_in_a_frame(kafka, monitor):
    data, topic = loans.applications(48, 6), kafka.create_topic(partitions=3)
    for partition in range(3):
        events = data.gather_every(3, partition).write_ndjson().encode().splitlines()
        kafka.produce(topic, events, partition)
    source = monitor.settings.input.model_copy(update={"topic": topic})
    settings = monitor.settings.model_copy(update={"kafka": kafka.properties, "input": source})
    on_kafka = replace(monitor, settings=settings)
    fault = streamdrift.Fault("nulls", "age", at=loans.at(51), share=0.3)
    from_topic, from_frame = (on_kafka.backtest(each, fault=fault) for each in (None, data))
    assert from_topic.trial.delay == from_frame.trial.delay is not None
    rates = [each.to_polars()["features.age.missing_rate"] for each in (from_topic, from_frame)]
    assert rates[0].to_list() == rates[1].to_list()


def test_a_topics_alerts_and_results_come_back_as_the_same_objects(kafka, tmp_path, backtest):
    topics = {"alerts": kafka.create_topic(), "results": kafka.create_topic()}
    text = loans.MONITOR.replace("${KAFKA_BOOTSTRAP}", kafka.address)
    (tmp_path / "monitor.yaml").write_text(f"{text}topics: {json.dumps(topics)}")
    for follow, role in (
        (streamdrift.follow_alerts, "alerts"),
        (streamdrift.follow_results, "results"),
    ):
        events = getattr(backtest, role)
        kafka.produce(topics[role], [to_json(each) for each in events * 2])
        assert list(follow(tmp_path / "monitor.yaml", stop_at_end=True)) == events
