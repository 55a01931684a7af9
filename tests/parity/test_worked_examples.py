"""The two worked examples of NannyML's article on covariate shift, through the command line."""

import json

import numpy as np
import polars as pl
import pytest
import yaml

from tests.commands import streamdrift

ROWS = 50_000


def income_bands(random, shifted):
    band = random.choice(3, ROWS, p=[0.1, 0.7, 0.2] if shifted else [0.3, 0.5, 0.2])
    return np.array(["low", "medium", "high"])[band], np.array([0.3, 0.1, 0.05])[band]


def incomes(random, shifted):
    income = random.normal(100 if shifted else 80, 20, ROWS)
    return income, 0.05 + 0.25 / (1 + np.exp((income - 80) / 10))


@pytest.mark.parametrize("known", ["score", "label"])
@pytest.mark.parametrize(
    ("kind", "draw", "expected"),
    [
        ("categorical", income_bands, (0.2, 0.08, -0.04)),
        ("numeric", incomes, (0.3829, 0.1165, -0.0688)),
    ],
)
def test_magnitude_and_effects_come_out_within_a_hundredth(tmp_path, kind, draw, expected, known):
    random = np.random.default_rng(0)
    for period in ("reference", "analysis"):
        income, concept = draw(random, shifted=period == "analysis")
        table = pl.DataFrame({"income": income, "score": concept})
        if period == "reference":
            table = table.with_columns(label=(random.random(ROWS) < concept).astype(int))
        table.write_csv(tmp_path / f"{period}.csv")
    source = {kind: ["income"], known: known}
    monitor = tmp_path / "monitor.yaml"
    monitor.write_text(yaml.safe_dump({"name": "loans", "input": source, "window": {"rows": ROWS}}))

    streamdrift("fit", monitor, tmp_path / "reference.csv")
    result = json.loads(streamdrift("replay", monitor, tmp_path / "analysis.csv", "--json").stdout)

    shift = result["shift"]
    measured = shift["magnitude"], shift["absolute_effect"], shift["directional_effect"]
    assert measured == pytest.approx(expected, abs=0.01)
    assert result["status"] == "drift"
