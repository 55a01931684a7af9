"""From all of a window's rows to its result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.config import Monitor
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.fingerprint import config_fingerprint
from streamdrift.evaluation import Trend, WindowEvaluator
from streamdrift.records.events import Result, Window, to_datetime
from streamdrift.records.ids import derive_id
from streamdrift.records.measures import Assessment
from streamdrift.reference import Reference


class ResultBuilder:
    def __init__(self, monitor: Monitor, reference: Reference, reuse_count: int = 0) -> None:
        """`reuse_count` gives new ids to a configuration that was in force before."""
        reference.check(monitor)
        self.fingerprint = derive_id(config_fingerprint(monitor, reference), reuse_count)
        self._monitor = monitor
        self._reference = reference
        self._evaluator = WindowEvaluator(reference, monitor)

    def build(
        self, windows: Iterable[tuple[int, WindowAccumulator, bool]]
    ) -> Iterator[tuple[Result, WindowVerdict]]:
        """Yield each window's result, and what alerts need of it. Many are assessed in one call.

        A window is given as its number, all its rows, and whether its result is final.
        """
        windows = iter(windows)
        while stack := list(islice(windows, self._evaluator.stack_size)):
            summaries = [accumulator.summarize(self._reference) for _, accumulator, _ in stack]
            spans = [self._span(index, accumulator) for index, accumulator, _ in stack]
            assessed = self._evaluator.assess_many(
                summaries, [span[0] if span else None for span in spans]
            )
            for window, (assessment, trend) in zip(stack, assessed, strict=True):
                yield self._result(*window, assessment, trend)

    def _span(self, index: int, accumulator: WindowAccumulator) -> tuple[int, int] | None:
        every = self._monitor.window.every
        return accumulator.span if every is None else (index * every, (index + 1) * every)

    def _result(
        self,
        index: int,
        accumulator: WindowAccumulator,
        final: bool,
        assessment: Assessment,
        trend: Trend,
    ) -> tuple[Result, WindowVerdict]:
        span = self._span(index, accumulator)
        start, end = map(to_datetime, span) if span else (None, None)
        window = Window(start, end, accumulator.rows, None if self._monitor.window.every else index)
        result = Result(
            **vars(assessment),
            id=derive_id(self.fingerprint, index),
            # One less while provisional, so that a final result outranks one of the same rows.
            revision=accumulator.rows if final else accumulator.rows - 1,
            final=final,
            monitor=self._monitor.name,
            reference=self._reference.hash,
            window=window,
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
            reasons=dict(accumulator.reasons),
            blind_spots=result.blind_spots,
            strengths=[round(each.strength or 0, 3) for each in result.features.values()],
        )
        return result, verdict
