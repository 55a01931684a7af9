"""Made-up loan applications and their monitor: what the docs' examples run on."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

MONITOR = """\
name: loans
reference: loans.reference
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP}
input:
  topic: loans.features
  timestamp: timestamp
  numeric: [age, income]
  categorical: [region]
  score: y_pred_proba
  prediction: y_pred
  label: y_true
window:
  every: 1h
"""

PER_HOUR = 400
BEGINNING = datetime(2026, 3, 1, tzinfo=UTC)


def applications(first_hour, hours, *, richer=(), flipped=(), per_hour=PER_HOUR):
    """Incomes are higher in the `richer` hours, and fall with age in the `flipped` ones."""
    random = np.random.default_rng(first_hour)
    rows = hours * per_hour
    elapsed = first_hour * 3_600_000 + np.arange(rows) * 3_600_000 // per_hour
    hour = elapsed // 3_600_000
    seniority, luck = random.standard_normal((2, rows))
    link = np.where(np.isin(hour, flipped), -0.7, 0.7)
    income = 80 + 20 * (link * seniority + 0.51**0.5 * luck) + 20 * np.isin(hour, richer)
    risk = 0.03 + 0.8 / (1 + np.exp((income - 62) / 9))
    return pl.DataFrame(
        {
            "timestamp": pl.Series(elapsed, dtype=pl.Duration("ms")),
            "age": (45 + 9 * seniority).round(1),
            "income": income.round(2),
            "region": random.choice(["north", "south", "east"], rows, p=[0.5, 0.3, 0.2]),
            "y_pred_proba": risk.round(4),
            "y_pred": (risk > 0.5).astype(int),
            "y_true": (random.random(rows) < risk).astype(int),
        }
    ).with_columns(pl.col("timestamp") + BEGINNING)


def reference():
    """1 and 2 March."""
    return applications(0, 48)


def analysis():
    """3 and 4 March. On the 4th, incomes rise from 06:00 to 12:00 and flip from 16:00 to 20:00."""
    return applications(48, 48, richer=range(78, 84), flipped=range(88, 92))


def at(hour):
    return BEGINNING + timedelta(hours=hour)


def write_project(folder):
    """Write the monitor file, its fitted reference, and both periods as CSV and Parquet."""
    import streamdrift

    (folder / "monitor.yaml").write_text(MONITOR)
    for name, frame in (("reference", reference()), ("analysis", analysis())):
        frame.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
        frame.write_parquet(folder / f"{name}.parquet")
    streamdrift.fit(folder / "reference.parquet", folder / "monitor.yaml").save()
    return folder
