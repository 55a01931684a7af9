"""A model's score or prediction that is stuck, has collapsed or has shifted grossly.

The test is `scan.ScanTest`: for a run of cells with share q in the window and at most p in a calm
one, the evidence is KL(q ‖ p) · nN / (n + N), against a limit of ln(runs / rate).

This is a scan statistic over intervals, with Chernoff's bound and Bonferroni's correction.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.outputs import OutputBaseline
from streamdrift.detectors.base import (
    EVERY_FEATURE,
    CandidateFinding,
    Context,
    Evidence,
    Measurement,
    TestResults,
    WindowDetector,
    singly,
)
from streamdrift.detectors.scan import Cluster, ScanTest, evidence
from streamdrift.records.batch import Floats
from streamdrift.records.outputs import ROLES, OutputKey, Role
from streamdrift.sketches import Summary, SummaryStack
from streamdrift.wording import percent, percent_change

SCAN_SHARE = 0.5  # Of the budget. The rest is for `detectors.model`, if the baseline allows for it.

STUCK, CHANGED = 0, 1
"""The two tests: the strongest output that is stuck, and the strongest that changed otherwise."""

# An output is gone when the share of rows that carry it is under this part of the reference's.
# The rest are then seldom a fair sample: a score times 100 leaves only the lowest in range.
_GONE = 0.5
_GONE_EVIDENCE = np.log(1e4)  # Chance leaves so few in at most one window in 10,000.
_STUCK = 0.95  # The share of the rows usually outside a cell that a stuck output moves into it.


class OutputCounts(NamedTuple):
    cells: Floats
    """Each window's rows in each cell. An output that is gone has none."""
    blind_spots: list[dict[Role, str]]
    """For each window, a sentence for each output that is gone."""


class OutputCounter:
    """Counts the score and the prediction in their cells, unless too few rows carry them."""

    def __init__(self, context: Context) -> None:
        self._source, self._rows = context.monitor.input, context.baseline.rows
        self._task = context.encoder.task
        self.scales = self._task.scales(self._source)
        self.baselines = _baselines(context)
        self._usual = {key: each.counts.sum() / self._rows for key, each in self.baselines.items()}
        bounds = np.cumsum([0, *(scale.size for scale in self.scales.values())]).tolist()
        self.columns = dict(zip(self.scales, map(slice, bounds, bounds[1:]), strict=True))
        """Where each output's cells lie among a measurement's values."""
        self._width = bounds[-1]

    def count(self, windows: SummaryStack) -> OutputCounts:
        found = OutputCounts(np.zeros((len(windows), self._width)), [{} for _ in windows.rows])
        for key, scale in self.scales.items():
            role, columns, usual = scale.role, self.columns[key], self._usual.get(key, 1.0)
            found.cells[:, columns] = cells = self._task.count_cells(windows.parts, key)
            for at, (carried, rows) in enumerate(
                zip(cells.sum(1).tolist(), _looked_at(windows, role), strict=True)
            ):
                if carried >= _GONE * usual * rows:
                    continue
                if evidence(carried / rows, rows, usual, self._rows) > _GONE_EVIDENCE:
                    lack = f"is missing or invalid in {1 - carried / rows:.0%} of rows"
                    found.blind_spots[at][role] = f"the {role} {self._source.field(role)!r} {lack}"
                    found.cells[at, columns] = 0
        return found


class Outputs(WindowDetector):
    name = "outputs"
    budget = 0.01
    rules = ("calibrated", "three_sigma")
    tests_features = False

    def __init__(self, context: Context, rate: float) -> None:
        rate *= SCAN_SHARE if context.baseline.model else 1
        self._task, self._counter = context.encoder.task, OutputCounter(context)
        self._scales, self._baselines = self._counter.scales, self._counter.baselines
        self._scans = {
            key: ScanTest(baseline, self._scales[key].neighbours(), rate / len(self._baselines))
            for key, baseline in self._baselines.items()
        }
        self.features = singly(np.full(2 if self._scans else 0, EVERY_FEATURE))

    def measure(self, windows: SummaryStack) -> Measurement:
        """The values are the rows in each cell."""
        return Measurement(self._counter.count(windows).cells, windows.rows)

    def decide(self, measured: Measurement) -> TestResults:
        strength = np.zeros((len(measured.values), 2))
        for row, clusters in zip(strength, self._scan(measured.values), strict=True):
            for cluster in clusters.values():
                row[_test(cluster)] = max(row[_test(cluster)], cluster.strength)
        return TestResults.of(strength)

    def explain(self, results: TestResults, window: Evidence) -> Iterator[CandidateFinding]:
        (clusters,) = self._scan(self.measure(SummaryStack.of([window.summary])).values)
        by_strength = sorted(clusters, key=lambda key: clusters[key].strength)
        for role, key in {self._scales[key].role: key for key in by_strength}.items():
            if results.strength[_test(cluster := clusters[key])] > 1:
                subject = self._scales[key].subject(window.context.monitor.input)
                message = f"{subject} is {self._describe(window.summary, key, cluster)}"
                yield CandidateFinding(cluster.strength, role, (), message)

    def _scan(self, counts: Floats) -> Iterator[dict[OutputKey, Cluster]]:
        cells = {key: counts[:, self._counter.columns[key]] for key in self._scans}
        scanned = {key: scan.test(cells[key]) for key, scan in self._scans.items()}
        for at in range(len(counts)):
            clusters = {key: each[at] for key, each in scanned.items()}
            if clusters.keys() == {"score", "prediction"} and not any(clusters.values()):
                scores, classes = cells["score"][at], cells["prediction"][at]
                # Where the predicted rate wanders widely, only the scores show that it is stuck.
                if not classes.all() and scores.any():
                    implied, scan = self._implied_shares(scores), self._scans["prediction"]
                    clusters["prediction"] = scan.test_constant(classes, implied)
            yield {key: cluster for key, cluster in clusters.items() if cluster}

    def _implied_shares(self, scores: Floats) -> Floats:
        """Return the most that each class may be predicted, if that is by a threshold on the score.

        The threshold is the score that splits the reference's rows as its predictions do.
        """
        usual, classes = self._baselines["score"].counts, self._baselines["prediction"].counts
        negative = classes[0] / classes.sum() * usual.sum()
        # The reference's rows from the threshold to each cell's two ends.
        start, end = (
            (usual.cumsum() - usual - negative).round(),
            (usual.cumsum() - negative).round(),
        )
        on_threshold = (start == 0) & (end == 0)
        shares: Floats = (np.array([start < 0, end > 0]) | on_threshold) @ scores / scores.sum()
        return shares

    def _describe(self, summary: Summary, key: OutputKey, cluster: Cluster) -> str:
        scale = self._scales[key]
        if _test(cluster) == CHANGED:
            where = scale.describe_run(cluster.first, cluster.stop)
            return f"{where} more often: {percent_change(cluster.before, cluster.after)}"
        (mean,) = self._task.means(SummaryStack.of([summary]).parts).get(key, [None])
        value = scale.describe_value(cluster.first, mean if cluster.after == 1 else None)
        return f"stuck at {value}" + f" in {percent(cluster.after)} of rows" * (cluster.after < 1)


def _test(cluster: Cluster) -> int:
    took_all = cluster.after - cluster.before >= _STUCK * (1 - cluster.before)
    return STUCK if took_all and cluster.stop - cluster.first == 1 else CHANGED


def _looked_at(windows: SummaryStack, role: Role) -> list[int]:
    """Return the rows in which an output was looked for. Release 0.1.0 counted no predictions."""
    counts = windows.rows if role == "score" else windows.parts["outputs"][:, ROLES.index(role)]
    rows: list[int] = counts.sum(axis=1).tolist()
    return rows


def _baselines(context: Context) -> dict[OutputKey, OutputBaseline]:
    """Return the outputs' baselines. Release 0.1.0 stored none, so its totals stand in."""
    task, stored = context.encoder.task, context.calibration.outputs
    totals, baselines = {"outcomes": context.baseline.totals["outcomes"][None]}, {}
    for key in task.scales(context.monitor.input):
        if key in stored:
            baselines[key] = stored[key]
        elif (counts := task.count_cells(totals, key)[0]).any():
            baselines[key] = OutputBaseline(counts, _inherited_correlation(context))
    return baselines


def _inherited_correlation(context: Context) -> float:
    """Estimate an output's intraclass correlation from those of the features.

    Each feature passes on its own, times the share of the target's variance that it explains.
    """
    null, targets = context.calibration.whole, context.baseline.target_sums
    if null.overdispersion is None or targets is None or context.baseline.sample_target is None:
        return 0.0
    rows = targets.rows[0].sum()
    means = targets.sums / targets.rows.clip(1)
    explained = (targets.rows * (means - targets.sums[0].sum() / rows) ** 2).sum(axis=1) / rows
    location = context.mean_tests.at["location"]
    # Windows' means may have heavy tails, so the worst is taken to lie three deviations out.
    worst = (null.overdispersion.reach[location] / 3) ** 2 / null.moments.variance[location]
    between = np.maximum(null.overdispersion.between[location], worst)
    variance = max(float(np.nanvar(context.baseline.sample_target)), 1e-12)
    inherited = explained[context.encoder.copula.varying] @ between / variance
    return float(min(inherited, between.max(initial=0)))
