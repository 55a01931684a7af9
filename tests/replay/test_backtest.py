import numpy as np
import orjson
import polars as pl
import pytest

from streamdrift.config.base import SECOND
from streamdrift.errors import ConfigError, InputError
from streamdrift.records.batch import Batch
from streamdrift.records.events import Alert, Result
from streamdrift.replay import Replay, RowSource, TimeRange, read_reference_rows
from tests.driver import Driver, assert_same, frame, make_monitor, minute, rows, shop_reference


def events(batch):
    return [orjson.dumps(row) for row in frame(batch).iter_rows(named=True)]


def backtest(data, monitor=None, time_range=None):
    replay = Replay(
        RowSource(monitor or make_monitor(), data, time_range or TimeRange()), shop_reference()
    )
    found = list(replay)
    results = [each for each in found if isinstance(each, Result)]
    return results, [each for each in found if isinstance(each, Alert)], replay.accounting


def on_topic(kafka, partitions, window=None):
    monitor = make_monitor(window, kafka=kafka.properties)
    source = monitor.input.model_copy(update={"topic": kafka.create_topic(partitions=partitions)})
    return monitor.model_copy(update={"input": source})


@pytest.fixture(scope="module")
def stream():
    return Batch.concat([minute(index, 240, shift=2 * (index in (2, 3))) for index in range(8)])


def test_a_file_gives_the_live_results_and_alerts(stream):
    live = Driver()
    live.feed(stream)
    live.wait()
    results, alerts, accounting = backtest(frame(stream))
    assert_same(results[:-1], live.results[:-1])
    assert_same(alerts, live.alerts())
    assert all(each.final for each in results)
    assert accounting.used == accounting.read == len(stream)


def test_a_shuffled_file_of_many_windows_gives_the_sorted_files_results(tmp_path):
    whole = frame(rows(np.arange(0, 18_000, 0.6)))
    shuffled = whole.sample(fraction=1, shuffle=True, seed=1)
    paths = [tmp_path / f"{part}.parquet" for part in range(3)]
    for path, part in zip(paths, shuffled.iter_slices(10_000), strict=True):
        part.write_parquet(path)
    assert_same(backtest(paths)[:2], backtest(whole)[:2])


def test_the_short_last_row_count_window_is_not_final(stream):
    results, _, _ = backtest(frame(stream), make_monitor({"rows": 900}))
    assert [(each.window.index, each.window.rows, each.final) for each in results] == [
        (0, 900, True),
        (1, 900, True),
        (2, 120, False),
    ]


def test_a_time_range_includes_its_start_and_not_its_stop(stream):
    results, _, accounting = backtest(
        frame(stream), time_range=TimeRange(60 * SECOND, 180 * SECOND)
    )
    assert [each.window.start.timestamp() for each in results] == [60, 120]
    assert accounting.read == 480


def test_a_time_range_without_rows_says_so(stream):
    with pytest.raises(InputError, match="no rows in that range"):
        backtest(frame(stream), time_range=TimeRange(start=10**15))


def test_rows_without_a_time_are_counted_and_raise_data_quality(stream):
    timeless = pl.int_range(pl.len()).is_between(250, 299)
    _, alerts, accounting = backtest(frame(stream).with_columns(t=pl.when(~timeless).then("t")))
    assert (accounting.rejected, accounting.read) == (50, len(stream))
    assert "50 rejected" in next(each for each in alerts if each.kind == "data_quality").summary


@pytest.mark.kafka
@pytest.mark.parametrize("written", [1, 3])
def test_a_topic_gives_each_window_once_and_in_order(kafka, stream, written):
    monitor = on_topic(kafka, 3, {"every": "60s", "horizon": "2m"})
    for partition in range(written):
        values = [*events(stream)[partition::written], None, b"{"]
        kafka.produce(monitor.input.topic, values, partition=partition)
    results, alerts, accounting = backtest(None, monitor)
    expected, expected_alerts, _ = backtest(frame(stream), monitor)
    assert_same([each.features for each in results], [each.features for each in expected])
    assert_same(alerts, expected_alerts)
    assert sum(each.final for each in results) == (7 if written == 3 else 5)
    assert (accounting.used, accounting.rejected, accounting.skipped) == (1_920, written, written)


@pytest.mark.kafka
def test_a_range_of_a_topic_has_the_rows_that_came_long_after_it(kafka, stream):
    monitor = on_topic(kafka, 1)
    both = Batch.concat([stream, rows([70] * 100, shift=9)])
    kafka.produce(monitor.input.topic, events(both))
    during = TimeRange(60 * SECOND, 120 * SECOND)
    results, alerts, accounting = backtest(None, monitor, during)
    assert_same(results, backtest(frame(both), monitor, during)[0])
    assert (accounting.used, accounting.late, alerts[0].kind) == (340, 0, "drift")


@pytest.mark.kafka
def test_reference_rows_come_from_a_range_of_the_topic(kafka, stream):
    monitor = on_topic(kafka, 2)
    for partition in range(2):
        kafka.produce(monitor.input.topic, events(stream)[partition::2], partition=partition)
    batch, _, _ = read_reference_rows(RowSource(monitor, time_range=TimeRange(stop=120 * SECOND)))
    assert np.array_equal(batch.time, stream.time[:480])


@pytest.mark.kafka
def test_row_count_windows_refuse_a_topic_of_several_partitions(kafka):
    with pytest.raises(ConfigError, match=r"window\.every"):
        backtest(None, on_topic(kafka, 2, {"rows": 100}))
