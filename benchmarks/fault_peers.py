"""NannyML and a boosted-tree classifier test, on the faults that streamdrift is given.

A peer's verdict on a window is a value and an alert for each of its tests: one for each feature, or
a single one. A single test is credited with naming every feature.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.faults import FAULTS, FIRST, LENGTH, inject
from streamdrift.records.batch import Batch

HINDSIGHT = 0.03  # The share of the clean run's windows that a limit chosen afterwards flags.
_REFERENCE_ROWS = 3  # For the boosted trees, as a multiple of the window's.


class Tally(NamedTuple):
    flagged: list[bool]
    """For each window of the clean run."""
    caught: list[bool]
    caught_in_hindsight: list[bool]
    """For each trial: under the method's own limits, and under those that `HINDSIGHT` gives."""


def compare(stream, peer):
    """Return a `Tally` for each method."""
    cases = [inject(fault, stream) for fault in FAULTS]
    trials = [(trial, broken) for broken, injections in cases for trial in injections]
    tallies = {}
    # NannyML's classifier trains five models for each window, so it gets each fault's first trial.
    first = [each for each in trials if each[0].windows.start == FIRST]
    for judge, clean, chosen in (
        (lambda windows: _nannyml(stream, peer, windows, False), stream.windows, trials),
        (
            lambda windows: _nannyml(stream, peer, windows, True),
            stream.windows[: FIRST + LENGTH],
            first,
        ),
        (lambda windows: _boosted_trees(stream, windows), stream.windows, trials),
    ):
        struck = [broken[at] for trial, broken in chosen for at in trial.windows]
        for method, verdicts in judge(clean + struck).items():
            tallies[method] = _tally(
                *map(np.array, verdicts), len(clean), [each for each, _ in chosen]
            )
    return tallies


def _tally(values, alerts, clean, trials):
    values = values.astype(float)
    limits = np.nanquantile(values[:clean], 1 - HINDSIGHT / values.shape[1], axis=0)

    def caught(alerts):
        """As for streamdrift, an alert counts if the clean run had none then or just before."""
        during = alerts[clean:].reshape(len(trials), LENGTH, -1).any(axis=1)
        before = [
            alerts[each.windows.start - LENGTH : each.windows.stop].any(axis=0) for each in trials
        ]
        new = during & ~np.array(before)
        return [
            own[trial.features if len(own) > 1 else 0].any()
            for own, trial in zip(new, trials, strict=True)
        ]

    return Tally(list(alerts[:clean].any(axis=1)), caught(alerts), caught(values > limits))


def _nannyml(stream, peer, windows, classifier):
    def chunked(windows):
        numbers = np.repeat(np.arange(len(windows)), list(map(len, windows)))
        return stream.frame(windows).select(
            *stream.monitor.input.features, window=pl.Series(numbers)
        )

    # The classifier's default limits are constants, so its reference need not be cut finely.
    rows = np.array_split(np.arange(len(stream.normal)), 2)
    normal = [stream.normal[each] for each in rows] if classifier else stream.normal_windows
    return peer.follow(chunked(normal), chunked(windows), classifier)


def _boosted_trees(stream, windows):
    """Tell each window from a sample of the reference. It alerts if a rank test has p < 0.01."""
    rng, source, verdicts = np.random.default_rng(0), stream.monitor.input, []
    for window in windows:
        sample = stream.normal[rng.choice(len(stream.normal), _REFERENCE_ROWS * len(window), False)]
        frame = stream.frame([Batch.concat([window, sample])]).select(source.features)
        table = (
            frame.with_columns(pl.col(source.categorical).rank("dense")).to_numpy().astype(float)
        )
        new = np.arange(len(table)) < len(window)
        trees = HistGradientBoostingClassifier(
            max_iter=20, learning_rate=0.3, max_leaf_nodes=8, min_samples_leaf=5
        )
        folds = StratifiedKFold(2, shuffle=True, random_state=0)
        scores = cross_val_predict(trees, table, new, cv=folds, method="decision_function")
        test = stats.mannwhitneyu(scores[new], scores[~new], alternative="greater")
        verdicts.append(([test.statistic / new.sum() / (~new).sum()], [test.pvalue < 0.01]))
    return {"Boosted trees": tuple(zip(*verdicts, strict=True))}
