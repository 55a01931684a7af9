"""Pipeline faults on streams that wander: how many are caught, and at what cost in pages.

`python -m benchmarks.trust faults` prints these tables, and `fault-peers` the peers' beside them.
"""

from collections import defaultdict

import numpy as np

from benchmarks import fault_peers
from benchmarks.fault_trials import Run, share, trials
from benchmarks.faults import FAULTS
from benchmarks.scenarios import Trial, gaussian, unruly, unruly_categories
from benchmarks.streams import benchmark_streams, held_out_streams, with_lasting_drift
from benchmarks.tables import print_header, print_row
from benchmarks.trust_peer import percent


def caught(title, streams):
    names = " | ".join(fault.name for fault in FAULTS)
    print_header(
        title, f"Stream | Trials | {names} | All | Gross | Named first | Windows | Flagged | Pages"
    )
    pooled, flagged, pages = [], [], 0
    for stream in streams:
        clean = Run.of(stream, stream.windows)
        outcomes = [each for fault in FAULTS for each in trials(stream, clean, fault)]
        _print_outcomes(stream.name, outcomes, clean.flagged, len(clean.pages))
        pooled, flagged, pages = (
            pooled + outcomes,
            flagged + clean.flagged,
            pages + len(clean.pages),
        )
    _print_outcomes("All", pooled, flagged, pages)


def _print_outcomes(name, outcomes, flagged, pages):
    kinds = [[each for each in outcomes if each.fault is fault] for fault in FAULTS]
    gross, found = [it for it in outcomes if it.fault.gross], [it for it in outcomes if it.caught]
    cells = (f"{100 * share(each):.0f}" if each else "" for each in kinds)
    totals = map(percent, (share(outcomes), share(gross), share(found, "first")))
    print_row(name, len(outcomes), *cells, *totals, len(flagged), percent(np.mean(flagged)), pages)


def during_an_incident(streams):
    print_header(
        "Faults that fire an alert naming their feature within two windows",
        "Stream | Trials | Without | During an incident in a dozen other features",
    )
    for stream in streams:
        cells = []
        for version in with_lasting_drift(stream):
            clean = Run.of(version, version.windows)
            cells.append([each for fault in FAULTS for each in trials(version, clean, fault)])
        quiet, loud = cells
        assert all(each.during_incident for each in loud)
        print_row(
            stream.name, len(quiet), percent(share(quiet, "fired")), percent(share(loud, "fired"))
        )


def calm_streams():
    """Unlike the other calm tables, this judges each window in the light of those before it."""
    print_header("Consecutive calm windows flagged", "Data | Rows a window | Windows | Flagged")
    rng = np.random.default_rng(0)
    for name, draw, categorical in (("G", gaussian, ()), ("U", unruly, unruly_categories(20))):
        for rows in (40, 100, 2_000):
            flags = []
            for _ in range(4):
                trial = Trial(draw(rng, 30 * rows), rows, categorical)
                assessments = trial.follow(draw(rng, rows) for _ in range(250))
                flags += [each.status == "drift" for each in assessments]
            print_row(f"{name}(20)", f"{rows:,}", f"{len(flags):,}", percent(np.mean(flags)))


def main(folder):
    calm_streams()
    if folder:
        caught("Faults caught, %, on the four streams", benchmark_streams(folder))
    caught("Faults caught, %, on streams held out from tuning", held_out_streams(folder))
    if folder:
        during_an_incident(benchmark_streams(folder))


def peers(peer, folder):
    print_header(
        "The peers on the four streams",
        "Method | Clean windows | Flagged | Trials | Caught | Caught, with limits from hindsight",
    )
    pooled = defaultdict(list)
    for stream in benchmark_streams(folder):
        for method, tally in fault_peers.compare(stream, peer).items():
            pooled[method].append(tally)
    for method, tallies in pooled.items():
        flagged, found, hindsight = map(np.concatenate, zip(*tallies, strict=True))
        shares = percent(found.mean()), percent(hindsight.mean())
        print_row(method, len(flagged), percent(flagged.mean()), len(found), *shares)
