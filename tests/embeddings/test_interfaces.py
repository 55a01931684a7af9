"""Embeddings through `init`, the command line, the API and the engine."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import yaml
from click.testing import CliRunner

import streamdrift
from streamdrift import files
from streamdrift.cli import cli
from streamdrift.engine import WindowAccumulator
from streamdrift.errors import ConfigError
from streamdrift.files.proposal import propose
from streamdrift.records.batch import Batch
from tests.driver import Driver, assert_same_rows
from tests.embeddings.topics import table, vectors

ROWS = 300


@cache
def fitted():
    return streamdrift.fit(table(vectors(0, 20 * ROWS), -20 * ROWS), every="5m")


def with_faults():
    """Return two windows. In the second, a fifth of the vectors are invalid and a tenth missing."""
    rows = vectors(1, 2 * ROWS).tolist()
    rows[-90:] = [[0.5] * 700] * 45 + [[0.0] * 96] * 12 + [[np.nan] * 96] * 3 + [None] * 30
    return table(pl.Series(rows))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_init_fit_and_replay_need_no_edit(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    later = np.r_[vectors(1, 600), vectors(2, 600, new=0.5)]
    for name, frame in (("before", table(vectors(0, 3_000))), ("after", table(later, 3_000))):
        if suffix == "csv":  # pandas writes each array as NumPy prints it, over several lines.
            frame.to_pandas().to_csv(f"{name}.csv", index=False)
        else:
            getattr(frame, f"write_{suffix.replace('jsonl', 'ndjson')}")(f"{name}.{suffix}")
    said = [
        CliRunner().invoke(cli, line.split(), catch_exceptions=False).output
        for line in (
            f"init before.{suffix} -o m.yaml",
            f"fit m.yaml before.{suffix}",
            f"replay m.yaml after.{suffix} --report r.html --export r.csv",
        )
    ]
    source = yaml.safe_load((tmp_path / "m.yaml").read_text())["input"]
    assert (source["embeddings"], source["id"]) == (["text_vector"], "request_id")
    assert "numeric" not in source and "the embedding text_vector" in said[0]
    assert "text_vector is an embedding of 96 dimensions" in said[1]
    assert "text_vector changed" in said[2] and "'row-" in said[2]
    assert "text_vector changed" in (tmp_path / "r.html").read_text()
    assert pl.read_csv("r.csv")["features.text_vector.jensen_shannon"].max() > 0.5


def test_only_an_array_that_looks_like_an_embedding_is_proposed_as_one():
    rng = np.random.default_rng(0)
    arrays = {
        "long": vectors(0, 300, dimensions=3_000),
        "user_embedding": rng.integers(-128, 128, (300, 16)),
        "short": vectors(0, 300, dimensions=16),
        "mixed_units": rng.random((300, 70)) * np.logspace(0, 5, 70),
        "counts": rng.integers(0, 5, (300, 70)),
    }
    proposed = propose(pl.DataFrame(arrays)).input
    assert proposed["embeddings"] == ["long", "user_embedding"]
    assert len(proposed["numeric"]) == 16 + 70 + 70


def test_three_embeddings_in_an_event_are_not_taken_for_a_batch(tmp_path):
    frame = pl.DataFrame({name: vectors(at, 100) for at, name in enumerate("abc")})
    frame.write_ndjson(path := tmp_path / "events.jsonl")
    assert propose(path).input["embeddings"] == ["a", "b", "c"]


def test_invalid_vectors_are_counted_and_named():
    calm, broken = fitted().backtest(with_faults()).results
    assert calm.status == "ok"
    feature = broken.features["text_vector"]
    assert (feature.invalid_rate, feature.missing_rate) == pytest.approx((0.2, 0.3))
    (finding,) = broken.findings
    assert "(15.0% of another length than 96, 4.0% all zeros, 1.0% unreadable)" in finding.message
    notes = streamdrift.fit(with_faults(), embeddings=["text_vector"], rows=100).notes
    assert any("invalid: 7.5% of another length than 96" in note for note in notes)


@pytest.mark.parametrize("partitions", [1, 8])
def test_live_results_equal_a_backtest(partitions):
    frame = pl.concat([with_faults(), table(pl.Series(vectors(3, 900, 0.2).tolist()), 2 * ROWS)])
    monitor = fitted().settings
    driver = Driver(partitions, monitor, reference=fitted().reference)
    batch = Batch.concat([each.batch for each in files.read(frame, monitor.input)])
    for at, start in enumerate(range(0, len(batch), 25)):
        driver.feed(batch[start : start + 25], at % partitions)
        if at == 30:
            driver.crash()
    driver.wait(900, step=30)
    assert_same_rows(driver.results, fitted().backtest(frame).results)


@pytest.mark.parametrize("rows", [1, 100, 208, 209, 5_000])
def test_a_partial_stays_small_even_beside_a_vector_that_is_too_long(rows):
    frame = table(pl.Series([[0.5] * 4_096, *vectors(1, rows - 1).tolist()]))
    accumulator, reference = WindowAccumulator(), fitted().reference
    for decoded in files.read(frame, fitted().settings.input):
        accumulator.add(decoded.batch, reference)
    stored = accumulator.compact(reference).to_bytes()
    assert len(stored) < 100_000 and accumulator.invalid == 1
    assert WindowAccumulator.from_bytes(stored).summarize(reference).rows == rows


def test_a_limit_holds_the_distance():
    limits = [{"metric": "psi", "feature": "text_vector", "above": 0.001}]
    settings = {"thresholds": {"limits": limits}}
    limited = streamdrift.fit(table(vectors(0, 600)), rows=ROWS, settings=settings)
    (result,) = limited.backtest(table(vectors(1, ROWS))).results
    assert [each.kind for each in result.findings] == ["limit"]


@pytest.mark.parametrize(
    ("fault", "kind"), [("nulls", "missing"), ("frozen", "region"), ("scale", "region")]
)
def test_an_injected_fault_is_found(fault, kind):
    fault = streamdrift.Fault(fault, "text_vector", at=f"row:{ROWS}", share=0.5)
    calm, struck = fitted().backtest(table(vectors(1, 2 * ROWS)), fault=fault).results
    assert calm.status == "ok" and struck.findings[0].kind == kind


@pytest.mark.parametrize(
    ("embeddings", "words"),
    [(["v[0:8]"], "without its range"), ([f"v{at}" for at in range(17)], "over 16 embeddings")],
)
def test_settings_that_cannot_work_are_refused(embeddings, words):
    with pytest.raises(ConfigError, match=words):
        streamdrift.fit(table(vectors(0, 40)), embeddings=embeddings, rows=40)
