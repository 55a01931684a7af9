"""Can the alerts be trusted? False alarms and sensitivity, beside NannyML on the same data.

`python -m benchmarks.trust [PART...]` prints Markdown tables, all of them in about ten minutes.
NannyML is installed on first use (see `benchmarks.environments`). The real data sets are taken from
the folder that STREAMDRIFT_DATASETS names, and left out without it.
"""

import json
import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

import streamdrift
from benchmarks import environments, trust_measures
from benchmarks.datasets import HELD_OUT, Dataset, datasaurus, read
from benchmarks.scenarios import (
    SCENARIOS,
    Trial,
    age_and_income,
    calm_day,
    gaussian,
    rank_matched,
    unruly,
    unruly_categories,
    with_gaps,
)
from streamdrift.sketches import Summary
from streamdrift.windows.cutting import number

DATASETS = Path(folder) if (folder := os.environ.get("STREAMDRIFT_DATASETS")) else None
PIECE = 20_000  # Rows generated at a time for a huge window.
NANNYML_VALUES = 2_000_000  # It gets the first windows of a case, up to this many values.
NANNYML_WINDOWS = 40

# Features, rows in a window, references, and windows for each.
CALM = (
    (20, 100, 10, 500),
    (20, 2_000, 10, 300),
    (20, 100_000, 2, 25),
    (20, 1_000_000, 1, 10),
    (200, 100, 4, 250),
    (200, 2_000, 4, 100),
    (200, 1_000_000, 1, 2),
)


@dataclass
class Table:
    """Rows of results. NannyML fills in its columns at the end, in one process."""

    title: str
    columns: str
    rows: list = field(default_factory=list)

    def add(self, *cells, rival=None):
        """`rival` is a reference and some windows of one size, as frames, for NannyML."""
        self.rows.append((list(cells), rival))

    def print(self):
        with tempfile.TemporaryDirectory() as folder:
            shares = iter(ask_nannyml(Path(folder), [rival for _, rival in self.rows if rival]))
        header = f"{self.columns} | NannyML, PCA | NannyML, PCA or a feature"
        print(f"\n{self.title}\n\n| {header} |\n|---{'|--:' * header.count('|')}|")
        for cells, rival in self.rows:
            cells += map(percent, next(shares)) if rival else ["", ""]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ask_nannyml(folder, rivals):
    """Return the shares of windows that its PCA alerts on, and that any of its detectors does."""
    jobs, places = {}, []
    for reference, windows in rivals:
        most = min(NANNYML_WINDOWS, max(NANNYML_VALUES // np.prod(windows[0].shape), 10))
        queued = jobs.setdefault(id(reference), (reference, []))[1]
        places.append((list(jobs).index(id(reference)), len(queued), len(windows[:most])))
        queued += windows[:most]
    listed = []
    for at, (reference, windows) in enumerate(jobs.values()):
        paths = {period: f"{folder}/{at}-{period}.parquet" for period in ("reference", "analysis")}
        reference.write_parquet(paths["reference"])
        pl.concat(windows).write_parquet(paths["analysis"])
        listed.append(paths | {"rows": len(windows[0])})
    (folder / "jobs.json").write_text(json.dumps(listed))
    output = environments.run("nannyml", "benchmarks.trust_nannyml", folder / "jobs.json")
    answers = [np.array(json.loads(line)) for line in output.splitlines()]
    flags = (answers[job][:, first : first + count] for job, first, count in places)
    return [(each[0].mean(), each.any(axis=0).mean()) for each in flags]


def percent(share):
    return f"{100 * share:.1f}%"


def frame(table, categorical=()):
    names = [f"x{at}" for at in range(len(table))]
    columns = pl.DataFrame(dict(zip(names, table, strict=True))).fill_nan(None)
    return columns.with_columns(pl.col(names[at]).cast(pl.String) for at in categorical)


def drifts(trial, draw, rows):
    """Judge a window that is generated, and summarised, a piece at a time."""
    pieces = (
        number(trial.batch(draw(min(PIECE, rows - start))), trial.monitor.window, start)[0]
        for start in range(0, rows, PIECE)
    )
    summary = Summary.total(map(trial.reference.summarize, pieces))
    return trial.judge.assess(summary)[0].status == "drift"


def false_alarms(rng):
    table = Table("Windows flagged with no drift", "Data | Rows a window | Windows | streamdrift")
    for name, generate in (("G", gaussian), ("U", unruly)):
        for features, rows, references, windows in CALM:
            categorical = unruly_categories(features) if generate is unruly else ()

            def draw(rows, generate=generate, features=features):
                return generate(rng, rows, features)

            flags, rival = [], None
            for _ in range(references):
                reference = draw(min(30 * rows, 20_000_000 // features))
                trial = Trial(reference, rows, categorical)
                flags += [drifts(trial, draw, rows) for _ in range(windows)]
            if rows < PIECE:
                shared = [draw(rows) for _ in range(NANNYML_WINDOWS)]
                flags += map(trial.drifts, shared)
                rival = frame(reference, categorical), [frame(each, categorical) for each in shared]
            cells = f"{name}({features})", f"{rows:,}", f"{len(flags):,}", percent(np.mean(flags))
            table.add(*cells, rival=rival)
    return table


def held_out(rng, folder):
    table = Table("Held-out windows of real data flagged", "Data | Window | Windows | streamdrift")
    for name, window in HELD_OUT:
        data, rival = Dataset.of(folder, name, window), None
        rows = pl.concat(read(folder, name), how="vertical_relaxed")
        splits = [data.split(rows, rng) for _ in range(8)]
        flags = [each.status == "drift" for split in splits for each in data.assess(*split)]
        if size := window.get("rows"):
            source = data.monitor.input
            kinds = pl.col(source.numeric).cast(float), pl.col(source.categorical).cast(str)
            reference, analysis = (each.select(kinds) for each in splits[0])
            rival = reference, list(analysis.iter_slices(size))
        cut = f"{size:,} rows" if size else window["every"]
        table.add(name, cut, f"{len(flags):,}", percent(np.mean(flags)), rival=rival)
    return table


def sensitivity(rng):
    table = Table(
        "Changes to G(20), in windows of 2,000 rows",
        "Change | Goal for t | Least t found in 80% | Found at the goal",
    )
    references = [gaussian(rng, 60_000) for _ in range(5)]
    trials, shared = [Trial(each, 2_000) for each in references], frame(references[0])
    for scenario in SCENARIOS:
        seeds = rng.integers(2**32, size=150)

        def windows(size, seeds=seeds, scenario=scenario):
            return [scenario.window(np.random.default_rng(seed), size) for seed in seeds]

        def power(size, windows=windows):
            return np.mean([trials[at % 5].drifts(each) for at, each in enumerate(windows(size))])

        low, high = scenario.goal / 4, scenario.goal * 1.35
        for _ in range(5):
            middle = (low + high) / 2
            low, high = (low, middle) if power(middle) >= 0.8 else (middle, high)
        name = scenario.name.replace("|", "\\|") + " *" * scenario.partial
        rival = shared, [frame(each) for each in windows(scenario.goal)[::6]]
        least, found = f"{(low + high) / 2:.3f}", percent(power(scenario.goal))
        table.add(name, f"{scenario.goal:.3f}", least, found, rival=rival)
    return table


def shapes(rng, folder):
    table = Table("Joint changes, in windows of 1,000 rows", "Change | Windows | streamdrift")

    def compare(name, reference, shared, windows):
        found = np.mean(list(map(Trial(reference, 1_000).drifts, windows)))
        table.add(name, len(windows), percent(found), rival=(shared, list(map(frame, windows))))

    reference = age_and_income(rng, 30_000, 0.8)
    flipped = [age_and_income(rng, 1_000, -0.8) for _ in range(20)]
    compare("Age and income flip", reference, frame(reference), flipped)
    if folder:
        reference, later = datasaurus(folder)
        shared = frame(reference)
        matched = {name: rank_matched(each, reference) for name, each in later.items()}
        for suffix, tables in (("", later), (", rank-matched", matched)):
            cut = {name: np.split(each, 10, axis=1) for name, each in tables.items()}
            compare(f"The dino itself{suffix}", reference, shared, cut.pop("dino"))
            others = [window for turn in zip(*cut.values(), strict=True) for window in turn]
            compare(f"The 12 other Datasaurus shapes{suffix}", reference, shared, others)
    return table


def missing_values(rng):
    table = Table(
        "The missing rate rises to 20%, in windows of 2,000 rows",
        "Data | Features with gaps | Missing-rate finding | Any other finding",
    )
    for name, draw, categorical in (("G", gaussian, ()), ("U", unruly, unruly_categories(20))):
        reference = draw(rng, 60_000)
        trial, shared = Trial(reference, 2_000, categorical), frame(reference, categorical)
        for gappy in (1, 20):
            windows = [with_gaps(rng, draw(rng, 2_000), slice(gappy)) for _ in range(300)]
            kinds = [{found.kind for found in trial.assess(each).findings} for each in windows]
            told = percent(np.mean(["missing" in each for each in kinds]))
            others = percent(np.mean([bool(each - {"missing"}) for each in kinds]))
            rival = shared, [frame(each, categorical) for each in windows[:NANNYML_WINDOWS]]
            table.add(f"{name}(20)", gappy, told, others, rival=rival)
    return table


def alerts_in_a_calm_day(rng):
    monitor = streamdrift.fit(calm_day(rng, 0, minutes=120), timestamp="time", every="1m")
    return sum(alert.state == "firing" for alert in monitor.backtest(calm_day(rng, 120)).alerts)


def calm_days(rng):
    days = [alerts_in_a_calm_day(rng) for _ in range(5)]
    print(f"\nAlerts fired in each of five calm days of one-minute windows: {days}", flush=True)


PARTS = {
    "sensitivity": lambda rng: sensitivity(rng).print(),
    "calm": lambda rng: false_alarms(rng).print(),
    "real": lambda rng: DATASETS and held_out(rng, DATASETS).print(),
    "days": calm_days,
    "shapes": lambda rng: shapes(rng, DATASETS).print(),
    "missing": lambda rng: missing_values(rng).print(),
    "measures": lambda rng: trust_measures.main(),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part](np.random.default_rng(0))
