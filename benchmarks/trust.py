"""Can the alerts be trusted? False alarms and sensitivity, beside NannyML on the same data.

`python -m benchmarks.trust [PART...]` prints Markdown tables, all of them in about 25 minutes.
NannyML is installed on first use (see `benchmarks.environments`). The real data sets are taken from
the folder that STREAMDRIFT_DATASETS names, and left out without it.
"""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import streamdrift
from benchmarks import trust_embeddings, trust_faults, trust_measures, trust_tasks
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
from benchmarks.tables import print_header, print_row
from benchmarks.trust_peer import COLUMNS, NannyML, flagged, percent, pooled
from streamdrift.sketches import Summary
from streamdrift.windows.cutting import number

DATASETS = Path(folder) if (folder := os.environ.get("STREAMDRIFT_DATASETS")) else None
PIECE = 20_000  # Rows generated at a time for a huge window.

# Features, rows in a window, references, and windows for each.
CALM = ((20, 100, 4, 250), (20, 2_000, 10, 200), (200, 100, 1, 100), (200, 2_000, 1, 100))
HUGE = ((20, 100_000, 2, 25), (20, 1_000_000, 1, 10), (200, 1_000_000, 1, 2))
# NannyML's domain classifier is slow. It gets this many calm windows of these cases.
CLASSIFIED = {("G", 20, 2_000): 100}
# It also gets a few windows of the changes that leave each feature's own distribution alone.
JOINT_SCENARIOS = SCENARIOS[7:]
KINDS_OF_DATA = (("G", gaussian, lambda features: ()), ("U", unruly, unruly_categories))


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
    return trial.evaluator.assess(summary)[0].status == "drift"


def calm_reference(generate, rng, rows, features):
    return generate(rng, min(30 * rows, 20_000_000 // features), features)


def false_alarms(rng, peer):
    columns = f"Data | Rows a window | Windows | streamdrift | {COLUMNS} | JS, per feature"
    print_header("Windows flagged with no drift", columns)
    for name, generate, categories in KINDS_OF_DATA:
        for features, rows, references, count in CALM:
            categorical, flags, answers = categories(features), [], []
            for turn in range(references):
                reference = calm_reference(generate, rng, rows, features)
                windows = [generate(rng, rows, features) for _ in range(count)]
                flags += map(Trial(reference, rows, categorical).drifts, windows)
                shared = peer.share(frame(reference, categorical))
                frames = [frame(each, categorical) for each in windows]
                classified = CLASSIFIED.get((name, features, rows), 0) if turn == 0 else 0
                answers.append(peer.judge(shared, frames, classified))
            cells = f"{name}({features})", f"{rows:,}", f"{len(flags):,}", percent(np.mean(flags))
            print_row(*cells, *flagged(answers), percent(pooled(answers, "jensen_shannon").mean()))


def huge_windows(rng):
    print_header("Huge windows flagged with no drift", "Data | Rows a window | streamdrift")
    for name, generate, categories in KINDS_OF_DATA:
        for features, rows, references, count in HUGE:
            draw, flags = partial(generate, rng, features=features), []
            for _ in range(references):
                reference = calm_reference(generate, rng, rows, features)
                trial = Trial(reference, rows, categories(features))
                flags += [drifts(trial, draw, rows) for _ in range(count)]
            print_row(f"{name}({features})", f"{rows:,}", f"{sum(flags)} of {len(flags)}")


def held_out(rng, peer, folder):
    columns = f"Data | Window | Windows | streamdrift | First deal | streamdrift | {COLUMNS}"
    print_header("Held-out windows of real data flagged", columns)
    for name, window in HELD_OUT:
        data = Dataset.of(folder, name, window)
        rows = pl.concat(read(folder, name), how="vertical_relaxed")
        splits = [data.split(rows, rng) for _ in range(8)]
        deals = [[each.status == "drift" for each in data.assess(*split)] for split in splits]
        flags, compared = np.concatenate(deals), []
        if size := window.get("rows"):
            source = data.monitor.input
            kinds = pl.col(source.numeric).cast(float), pl.col(source.categorical).cast(str)
            reference, analysis = (each.select(kinds) for each in splits[0])
            answer = peer.judge(peer.share(reference), list(analysis.iter_slices(size)))
            compared = [len(deals[0]), percent(np.mean(deals[0])), *flagged([answer])]
        cut = f"{size:,} rows" if size else window["every"]
        print_row(name, cut, f"{len(flags):,}", percent(np.mean(flags)), *compared)


def sensitivity(rng, peer):
    print_header(
        "Changes to G(20), in 150 windows of 2,000 rows, of which NannyML gets 30",
        f"Change | Least t found in 80% | Compared at t | streamdrift | {COLUMNS}",
    )
    references = [gaussian(rng, 60_000) for _ in range(5)]
    trials = [Trial(each, 2_000) for each in references]
    shared = peer.share(frame(references[0]))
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
        frames = list(map(frame, windows(scenario.goal)[::5]))  # Those of the first reference.
        answer = peer.judge(shared, frames, classified=4 if scenario in JOINT_SCENARIOS else 0)
        name = scenario.name.replace("|", "\\|") + " *" * scenario.partial
        sizes = f"{(low + high) / 2:.3f}", f"{scenario.goal:.3f}"
        print_row(name, *sizes, percent(power(scenario.goal)), *flagged([answer]))


def shapes(rng, peer, folder):
    columns = f"Change | Windows | streamdrift | {COLUMNS}"
    print_header("Joint changes, in windows of 1,000 rows", columns)

    def compare(name, reference, shared, windows):
        found = np.mean(list(map(Trial(reference, 1_000).drifts, windows)))
        answer = peer.judge(shared, list(map(frame, windows)), classified=len(windows))
        print_row(name, len(windows), percent(found), *flagged([answer]))

    reference = age_and_income(rng, 30_000, 0.8)
    flipped = [age_and_income(rng, 1_000, -0.8) for _ in range(20)]
    compare("Age and income flip", reference, peer.share(frame(reference)), flipped)
    if folder:
        reference, later = datasaurus(folder)
        shared = peer.share(frame(reference))
        matched = {name: rank_matched(each, reference) for name, each in later.items()}
        for suffix, tables in (("", later), (", rank-matched", matched)):
            cut = {name: np.split(each, 10, axis=1) for name, each in tables.items()}
            compare(f"The dino itself{suffix}", reference, shared, cut.pop("dino"))
            others = [window for turn in zip(*cut.values(), strict=True) for window in turn]
            compare(f"The 12 other Datasaurus shapes{suffix}", reference, shared, others)


def missing_values(rng):
    print_header(
        "The missing rate rises to 20%, in 300 windows of 2,000 rows",
        "Data | Features with gaps | Missing-rate finding | Any other finding",
    )
    for name, draw, categories in KINDS_OF_DATA:
        trial = Trial(draw(rng, 60_000), 2_000, categories(20))
        for gappy in (1, 20):
            windows = [with_gaps(rng, draw(rng, 2_000), slice(gappy)) for _ in range(300)]
            kinds = [{found.kind for found in trial.assess(each).findings} for each in windows]
            told = percent(np.mean(["missing" in each for each in kinds]))
            others = percent(np.mean([bool(each - {"missing"}) for each in kinds]))
            print_row(f"{name}(20)", gappy, told, others)


def alerts_in_a_calm_day(rng):
    monitor = streamdrift.fit(calm_day(rng, 0, minutes=120), timestamp="time", every="1m")
    return sum(alert.state == "firing" for alert in monitor.backtest(calm_day(rng, 120)).alerts)


def calm_days(rng):
    days = [alerts_in_a_calm_day(rng) for _ in range(5)]
    print(f"\nAlerts fired in each of five calm days of one-minute windows: {days}", flush=True)


PARTS = {
    "sensitivity": sensitivity,
    "calm": false_alarms,
    "huge": lambda rng, peer: huge_windows(rng),
    "real": lambda rng, peer: DATASETS and held_out(rng, peer, DATASETS),
    "days": lambda rng, peer: calm_days(rng),
    "shapes": lambda rng, peer: shapes(rng, peer, DATASETS),
    "missing": lambda rng, peer: missing_values(rng),
    "faults": lambda rng, peer: trust_faults.main(DATASETS),
    "fault-peers": lambda rng, peer: DATASETS and trust_faults.peers(peer, DATASETS),
    "measures": lambda rng, peer: trust_measures.main(),
    "tasks": lambda rng, peer: trust_tasks.main(),
    "embeddings": lambda rng, peer: trust_embeddings.main(rng),
}

if __name__ == "__main__":
    with NannyML.running() as nannyml:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](np.random.default_rng(0), nannyml)
