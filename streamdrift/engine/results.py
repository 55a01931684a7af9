"""From all of a window's rows to its result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.config import Monitor
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.fingerprint import config_fingerprint
from streamdrift.engine.lookback import Lookback, Subject, WindowStore
from streamdrift.evaluation import Trend, WindowEvaluator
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
    def __init__(self, monitor: Monitor, reference: Reference, reuse_count: int = 0) -> None:
        """`reuse_count` gives new ids to a configuration that was in force before."""
        reference.check(monitor)
        self.fingerprint = derive_id(config_fingerprint(monitor, reference), reuse_count)
        self._monitor = monitor
        self._reference = reference
        self._evaluator = WindowEvaluator(reference, monitor)
        self._lookback = Lookback(monitor, reference, self._evaluator)

    def forget(self, window: int) -> None:
        """Hear that a window has gained rows."""
        self._lookback.forget(window)

    def build(
        self, windows: Iterable[tuple[int, WindowAccumulator, bool]], store: WindowStore
    ) -> Iterator[Judged]:
        """Yield each window's result. Many are assessed in one call.

        A window is given as its number, all its rows, and whether its result is final. The windows
        before it are looked up in `store`.
        """
        windows = iter(windows)
        while stack := list(islice(windows, self._evaluator.stack_size)):
            subjects = self._lookback.subjects([window[:2] for window in stack], store)
            whole = self._assess(self._evaluator, [each for each in subjects if each.coverage == 1])
            for window, subject in zip(stack, subjects, strict=True):
                found = whole if subject.coverage == 1 else self._assess(self._of_parts, [subject])
                yield self._result(*window, subject, *next(found))

    @cached_property
    def _of_parts(self) -> WindowEvaluator:
        """An evaluator of shorter windows, whose limits allow for how a window's parts differ."""
        window = self._monitor.window
        shortest = window.model_copy(update={"every" if window.every else "rows": 1})
        return WindowEvaluator(
            self._reference, self._monitor.model_copy(update={"window": shortest})
        )

    def _assess(
        self, evaluator: WindowEvaluator, subjects: list[Subject]
    ) -> Iterator[tuple[Assessment, Trend]]:
        every = self._monitor.window.every
        yield from evaluator.assess_many(
            [each.summary for each in subjects],
            [every and each.middle * every for each in subjects],
            [each.earlier for each in subjects],
        )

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
