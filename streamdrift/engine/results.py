"""From all of a window's rows to its result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.config import Monitor
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.baselines import Baselines, Rolls
from streamdrift.engine.fingerprint import config_fingerprint
from streamdrift.engine.lookback import Subject, WindowStore
from streamdrift.evaluation import Trend
from streamdrift.records.controls import Accept
from streamdrift.records.events import Basis, Result, Window, to_datetime
from streamdrift.records.ids import derive_id
from streamdrift.records.measures import Assessment
from streamdrift.reference import Reference


class Judged(NamedTuple):
    result: Result
    verdict: WindowVerdict
    """What alerts need of the result."""
    since: int
    """The earliest window whose rows could change it."""


class ResultBuilder:
    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        reuse_count: int = 0,
        rolls: Rolls | None = None,
    ) -> None:
        """`reuse_count` gives new ids to a configuration that was in force before."""
        reference.check(monitor)
        self.fingerprint = derive_id(config_fingerprint(monitor, reference), reuse_count)
        self.baselines = Baselines(monitor, reference, {} if rolls is None else rolls)
        self._monitor = monitor
        self._reference = reference

    def build(
        self, windows: Iterable[tuple[int, WindowAccumulator, bool]], store: WindowStore
    ) -> Iterator[Judged]:
        """Yield each window's result. Many are assessed in one call.

        A window is given as its number, all its rows, and whether its result is final. The windows
        before it are looked up in `store`.
        """
        by_baseline = groupby(windows, lambda window: self.baselines.assessor(window[0], store))
        for assessor, run in by_baseline:
            while stack := list(islice(run, assessor.stack_size)):
                found = assessor.assess([window[:2] for window in stack], store)
                for window, assessed in zip(stack, found, strict=True):
                    yield self._result(*window, *assessed, assessor.accept)

    def _times(
        self, first: int, last: int, span: tuple[int, int] | None
    ) -> tuple[datetime | None, datetime | None]:
        """Return the start and the end of some windows, whose rows' times have this `span`."""
        if every := self._monitor.window.every:
            span = first * every, (last + 1) * every
        return (to_datetime(span[0]), to_datetime(span[1])) if span else (None, None)

    def _result(
        self,
        index: int,
        accumulator: WindowAccumulator,
        final: bool,
        subject: Subject,
        assessment: Assessment,
        trend: Trend,
        accept: Accept | None,
    ) -> Judged:
        start, end = self._times(index, index, accumulator.span)
        window = Window(start, end, accumulator.rows, None if self._monitor.window.every else index)
        first, summary, basis = subject.windows[0], subject.summary, None
        if assessment.status != "insufficient_data":
            times = self._times(first, index, subject.span)
            basis = Basis(*times, len(subject.windows), summary.rows, round(summary.effective_rows))
        result = Result(
            **vars(assessment),
            id=derive_id(self.fingerprint, index),
            # One less while provisional, so that a final result outranks one of the same rows.
            revision=accumulator.rows if final else accumulator.rows - 1,
            final=final,
            monitor=self._monitor.name,
            reference=self._reference.hash,
            baseline=accept.id if accept else None,
            basis=basis,
            coverage=subject.coverage,
            duplicate_rate=subject.duplicate_rate,
            window=window,
            invalid_outputs=dict(accumulator.problems),
        )
        verdict = WindowVerdict(
            index=index,
            window=window,
            status=result.status,
            strength=result.strength,
            severity=result.severity,
            findings=[replace(each, pair=None) for each in result.findings],
            shift=result.shift,
            trend=np.asarray(trend, np.float64).tolist(),
            invalid=accumulator.invalid,
            rejected=accumulator.rejected,
            reasons=accumulator.reasons | accumulator.problems,
            blind_spots=result.blind_spots,
            strengths=[round(each.strength or 0, 3) for each in result.features.values()],
            earlier_windows=index - first,
            coverage=subject.coverage,
            duplicates=round((subject.duplicate_rate or 0) * summary.rows),
            earlier_rows=summary.rows - accumulator.rows,
        )
        return Judged(result, verdict, subject.since)
