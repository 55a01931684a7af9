"""From predictions and labels to each window's realized performance, and the alerts on it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamdrift.alerts.lifecycle import AlertFactory
from streamdrift.config import Monitor
from streamdrift.labels.incidents import IncidentsState, PerformanceIncidents, Verdict
from streamdrift.labels.join import JoinedWindow, LabelJoin
from streamdrift.labels.judging import Counts, PerformanceJudge
from streamdrift.labels.reading import (
    ReadLabels,
    label_input,
    label_values,
    read_labels,
    settings_of,
)
from streamdrift.labels.rows import label_type
from streamdrift.records.batch import Decoded
from streamdrift.records.events import Alert, PerformanceResult, Window, to_datetime
from streamdrift.records.ids import derive_id
from streamdrift.reference import Reference

# A window with fewer labels is judged together with its neighbours. On so many rows, an accuracy
# has a standard error of at most 0.05.
MIN_LABELLED = 100
# Those neighbours lie within 2^12 windows: three days of minutes, or half a year of hours.
_POOL_LEVELS = 12
# A smaller sample has fewer labels. Each halving adds this to a revision, so that it still rises.
_REVISIONS_A_HALVING = 10**12
# Measuring a window, and counting its verdict, each take about as long as so many rows.
_ROWS_A_WINDOW, _ROWS_A_VERDICT = 1_000, 10

Pool = tuple[int, ...]


class _Reported(NamedTuple):
    revision: int
    rows: int
    labelled: int
    inherited: bool


@dataclass(frozen=True)
class Coverage:
    """Of the windows that can still get labels."""

    predictions: int
    labelled: int
    labels: int
    sample_rate: float
    nbytes: int


class PerformanceTracker:
    """Add rows and labels to `join`, and call `report` and then `announce` when output is due."""

    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        fingerprint: str,
        *,
        timed: bool = True,
        incidents: IncidentsState | None = None,
    ) -> None:
        """`fingerprint` is what the ids of the output derive from."""
        self.join = LabelJoin(
            settings_of(monitor), monitor.window, label_type(reference), timed=timed
        )
        factory = AlertFactory(monitor.name, reference.hash, fingerprint)
        self.incidents = PerformanceIncidents(
            factory, monitor.alerts, incidents or IncidentsState()
        )
        self.matches = 0
        """How often a window has gained labelled rows."""
        self.work = 0
        """What the last report cost, in rows looked up."""
        self._monitor = monitor
        self._reference = reference
        self._fingerprint = fingerprint
        self._label_input = label_input(monitor)
        self._judge = PerformanceJudge(monitor, reference)
        self._reported: dict[int, _Reported] = {}
        self._alone: dict[int, Verdict | None] = {}
        self._pooled: dict[tuple[Pool, int], Verdict | None] = {}

    @property
    def coverage(self) -> Coverage:
        join, labelled = self.join, sum(each.labelled for each in self._reported.values())
        return Coverage(join.waiting, labelled, len(join.labels), 0.5**join.halvings, join.nbytes)

    def read_labels(self, decoded: Decoded, partition: int) -> ReadLabels:
        """Take records that were decoded as `label_input`, and return what the join can add."""
        task, source = self._reference.encoder.task, self._label_input
        values = label_values(decoded.batch, task, source.decimal)
        rows, rejected = read_labels(decoded, values, source, partition)
        return ReadLabels(
            rows._replace(value=rows.value.astype(label_type(self._reference))), rejected
        )

    def report(self) -> Iterator[PerformanceResult]:
        """Yield, in order, each labelled window that has changed. The caller must exhaust this."""
        self.work = len(self._reported) * _ROWS_A_VERDICT
        for joined in self.join.changes():
            self.work += len(joined.records) + _ROWS_A_WINDOW
            number, before = joined.number, self._reported.get(joined.number)
            revision = joined.rows + joined.matches + joined.halvings * _REVISIONS_A_HALVING
            if (not joined.matches and not before) or (before and before.revision == revision):
                continue
            counts = Counts.of(joined, self._reference.encoder.task)
            self.matches += counts.labelled > (before.labelled if before else 0)
            self._reported[number] = _Reported(
                revision, joined.rows, counts.labelled, joined.inherited
            )
            self._alone.pop(number, None)
            yield self._result(joined, counts, revision)
        self._judge_pools()
        pooled = {pool[-1]: verdict for (pool, _), verdict in self._pooled.items()}
        verdicts = pooled | self._alone
        self.incidents.verdicts = {at: verdict for at, verdict in verdicts.items() if verdict}

    def announce(self) -> list[Alert]:
        """Return the alerts that follow from what has been reported."""
        return self.incidents.announce()

    def expire(self, now: int) -> None:
        """Call this only when all labels up to `now` have been added, reported and announced."""
        self.join.expire(now)
        self.incidents.close(self.join.cutoff)
        for number in [each for each in self._reported if each not in self.join]:
            del self._reported[number]
            self._alone.pop(number, None)

    def _result(self, joined: JoinedWindow, counts: Counts, revision: int) -> PerformanceResult:
        result = PerformanceResult(
            id=derive_id(self._fingerprint, "performance", joined.number),
            revision=revision,
            monitor=self._monitor.name,
            reference=self._reference.hash,
            window=self._window((joined.number,)),
            labelled=counts.labelled,
            sample_rate=0.5**joined.halvings,
            realized=None,
            estimated=None,
        )
        if not counts.labelled:  # A smaller sample has lost the window's few labels.
            return result
        outcome, verdict = self._judge.measure(counts.of_labelled), None
        # What one reference expects says nothing of rows that were scored in the time of another.
        if counts.labelled >= MIN_LABELLED and not joined.inherited:
            verdict = self._alone[joined.number] = self._judge.judge(counts, outcome, result.window)
        return replace(
            result,
            realized=outcome.performance.realized,
            estimated=outcome.performance.estimated,
            findings=verdict.notice.findings if verdict else [],
        )

    def _judge_pools(self) -> None:
        thin = {
            number: each.labelled
            for number, each in self._reported.items()
            if 0 < each.labelled < MIN_LABELLED and not each.inherited and number in self.join
        }
        current = [(it, sum(self._reported[at].revision for at in it)) for it in pool_windows(thin)]
        stale = {key[0]: key for key in current if key not in self._pooled}
        self._pooled = {key: self._pooled.get(key) for key in current}
        windows = self.join.windows([number for pool in stale for number in pool])
        for pool, key in stale.items():
            first, *rest = (Counts.of(next(windows), self._reference.encoder.task) for _ in pool)
            counts = sum(rest, first)
            outcome = self._judge.measure(counts.of_labelled)
            self._pooled[key] = self._judge.judge(counts, outcome, self._window(pool))

    def _window(self, pool: Pool) -> Window:
        rows, every = (
            sum(self._reported[number].rows for number in pool),
            self._monitor.window.every,
        )
        if every is None:
            return Window(None, None, rows, pool[-1])
        return Window(to_datetime(pool[0] * every), to_datetime((pool[-1] + 1) * every), rows)


def pool_windows(labelled: Mapping[int, int]) -> Iterator[Pool]:
    """Group thin windows until each group has enough labels. Some are left over.

    A window joins what is left over of its aligned block of 2, then 4, then 8 windows, and so on.
    So a new label regroups only a few windows.
    """
    left: dict[int, list[int]] = {number: [number] for number in sorted(labelled)}
    for _ in range(_POOL_LEVELS):
        blocks: defaultdict[int, list[int]] = defaultdict(list)
        for block, numbers in left.items():
            blocks[block // 2] += numbers
        left = {}
        for block, numbers in blocks.items():
            if sum(map(labelled.__getitem__, numbers)) >= MIN_LABELLED:
                yield tuple(numbers)
            else:
                left[block] = numbers
