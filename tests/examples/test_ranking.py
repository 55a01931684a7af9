"""For each kind of incident, the rows that are chosen are the struck ones."""

import numpy as np
import polars as pl
import pytest

import streamdrift
from streamdrift.decoding import Decoder
from streamdrift.examples.ranking import Ranker, telling
from tests import loans

ROWS = 1_000
INCOME, SCORE = pl.col("income"), pl.col("y_pred_proba")
TOPICS = np.random.default_rng(0).normal(size=(4, 16))


def applications(first_hour, hours):
    """Loans with a model's version, a text's vector, and a payment that follows the income."""
    rows, random = (
        loans.applications(first_hour, hours, per_hour=ROWS),
        np.random.default_rng(hours),
    )
    vectors = TOPICS[random.integers(3, size=len(rows))] + random.normal(0, 0.3, (len(rows), 16))
    return rows.with_columns(
        payment=(INCOME * random.lognormal(1, 0.04, len(rows))).round(3),
        version=random.choice(["v1", "v2"], len(rows), p=[0.8, 0.2]),
        text=vectors.round(3),
        luck=random.random(len(rows)),
    )


@pytest.fixture(scope="module")
def monitor():
    return streamdrift.fit(
        applications(0, 24),
        timestamp="timestamp",
        numeric=["age", "income", "payment"],
        categorical=["region"],
        embeddings=["text"],
        score="y_pred_proba",
        prediction="y_pred",
        label="y_true",
        segment_by="version",
        every="1h",
    )


def share(part):
    return pl.col("luck") < part


V2 = pl.col("version") == "v2"
NEW_TOPIC = pl.Series(TOPICS[3] + np.random.default_rng(1).normal(0, 0.3, (ROWS, 16)))
FAULTS = {
    "unit": (share(0.05), {"income": INCOME * 1_000}),
    "unit within the range": (share(0.05), {"payment": pl.col("payment") * 0.62}),
    "missing": (share(0.1), {"age": pl.lit(None)}),
    "new category": (share(0.05), {"region": pl.lit("west")}),
    "frozen": (share(0.3), {"income": pl.lit(81.23)}),
    "zeros": (share(0.1), {"age": pl.lit(0.0)}),
    "rounded": (share(0.7), {"income": (INCOME / 10).round() * 10}),
    "shuffled": (share(0.4), {"payment": pl.col("payment").shuffle(0)}),
    "new topic": (share(0.1), {"text": pl.lit(NEW_TOPIC)}),
    "in a segment": (V2, {"age": pl.col("age") + 6}),
    "stuck score": (share(0.3), {"y_pred_proba": pl.lit(0.5)}),
    "inverted score": (share(0.2), {"y_pred_proba": 1 - SCORE}),
    "canary": (share(0.1), {"version": pl.lit("v3"), "y_pred_proba": SCORE.shuffle(0)}),
    "wrong labels": (share(0.3), {"y_true": 1 - pl.col("y_true")}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_nine_in_ten_of_the_chosen_rows_are_struck(monitor, fault):
    where, changes = FAULTS[fault]
    rows = applications(24, 1).with_columns(
        where.alias("struck"),
        *(pl.when(where).then(new).otherwise(name).alias(name) for name, new in changes.items()),
    )
    (result,) = monitor.backtest(rows).results
    source = monitor.settings.input
    batch = Decoder(source).decode(rows.write_ndjson().encode().splitlines()).batch
    chosen = Ranker(source, monitor.reference, batch).choose(telling(result.findings[:3]), 20)
    struck = rows["struck"][[each.row for each in chosen]]
    assert len(struck) == 20 and struck.mean() >= 0.9, [each.message for each in result.findings]
