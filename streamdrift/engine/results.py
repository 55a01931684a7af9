"""From all of a window's rows to its result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.config import Monitor
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.fingerprint import config_fingerprint
from streamdrift.engine.lookback import Lookback, WindowStore
from streamdrift.evaluation import Trend, WindowEvaluator
from streamdrift.records.events import Result, Window, to_datetime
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
            spans = [self._span(index, accumulator) for index, accumulator, _ in stack]
            assessed = self._evaluator.assess_many(
                [each.summary for each in subjects],
                [span[0] if span else None for span in spans],
                [each.earlier for each in subjects],
            )
            for window, subject, found in zip(stack, subjects, assessed, strict=True):
                yield Judged(*self._result(*window, *found), subject.since)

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
        )
        return result, verdict
