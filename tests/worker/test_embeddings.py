"""A worker on a topic of embeddings."""

import numpy as np
import polars as pl

import streamdrift
from tests.embeddings.topics import table, vectors
from tests.waiting import eventually
from tests.worker.fleet import EPOCH, assert_same

START = EPOCH // 300 * 300


def test_a_new_topic_is_told_with_its_rows_as_a_backtest_tells_it(fleet_of):
    fleet = fleet_of(2)
    source = {"timestamp": "time", "embeddings": ["text_vector"], "id": "request_id"}
    window = {"every": "5m", "grace": "0s", "idle": "1s"}
    past = table(vectors(0, 3_000), START - 3_000)
    fitted = streamdrift.fit(past, settings={"input": source, "window": window})
    fitted.reference.save(fleet.monitor.reference_path)
    fleet.use_defaults(source, window, alerts={"no_data": False})
    rows = np.concatenate([vectors(at, 300, new) for at, new in enumerate([0, 0.3, 0.3, 0.3], 1)])
    events = table(pl.Series([[0.5] * 700, *rows[1:].tolist()]), START).write_ndjson()
    fleet.spread(events.encode().splitlines(), 2)
    worker = fleet.start(http="127.0.0.1:0")

    fleet.expect_rows([300] * 4)
    alert = eventually(fleet.alerts)[0]
    assert "text_vector changed" in str(alert) and "row-" in str(alert)
    assert 'streamdrift_feature_jensen_shannon{feature="text_vector"' in worker.get("/metrics")[1]
    worker.stop()
    results = fleet.replay()[0]
    assert results[0]["features"]["text_vector"]["invalid_rate"] == 1 / 300
    for key in ("features", "findings"):
        assert_same([each[key] for each in fleet.results()], [each[key] for each in results])
