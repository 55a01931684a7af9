"""Assesses windows against one baseline, each with what it needs of the windows before it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from streamdrift.config import Monitor
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.lookback import Lookback, Subject, WindowStore
from streamdrift.evaluation import Trend, WindowEvaluator
from streamdrift.records.controls import Accept
from streamdrift.records.measures import Assessment
from streamdrift.reference import Reference
from streamdrift.windows.watermark import BEFORE_ALL


class Assessed(NamedTuple):
    subject: Subject
    assessment: Assessment
    trend: Trend


class Assessor:
    def __init__(self, monitor: Monitor, reference: Reference, accept: Accept | None) -> None:
        """Without `accept`, the baseline is the one that the reference was fitted with."""
        self.accept, self.fitted = accept, reference
        self.reference = reference.with_baseline(accept.baseline) if accept else reference
        self._monitor = monitor
        self._evaluator = WindowEvaluator(reference, monitor, self.reference.baseline)
        self.stack_size = self._evaluator.stack_size
        self.lookback = Lookback(
            monitor, self.reference, self._evaluator, accept.history if accept else BEFORE_ALL
        )

    def assess(
        self, stack: Sequence[tuple[int, WindowAccumulator]], store: WindowStore
    ) -> Iterator[Assessed]:
        """Take at most `stack_size` windows, each as its number and all its rows."""
        subjects = self.lookback.subjects(stack, store)
        whole = self._assess(self._evaluator, [each for each in subjects if each.coverage == 1])
        for subject in subjects:
            found = whole if subject.coverage == 1 else self._assess(self._of_parts, [subject])
            yield Assessed(subject, *next(found))

    def without_history(self, subjects: Sequence[Subject]) -> list[Assessment]:
        """Assess whole windows against the baseline alone, which leaves out sudden changes."""
        alone = [each._replace(earlier=[]) for each in subjects]
        return [assessment for assessment, _ in self._assess(self._evaluator, alone)]

    @cached_property
    def _of_parts(self) -> WindowEvaluator:
        """An evaluator of shorter windows, whose limits allow for how a window's parts differ."""
        window = self._monitor.window
        shortest = window.model_copy(update={"every" if window.every else "rows": 1})
        monitor = self._monitor.model_copy(update={"window": shortest})
        return WindowEvaluator(self.fitted, monitor, self.reference.baseline)

    def _assess(
        self, evaluator: WindowEvaluator, subjects: list[Subject]
    ) -> Iterator[tuple[Assessment, Trend]]:
        every = self._monitor.window.every
        yield from evaluator.assess_many(
            [each.summary for each in subjects],
            [every and each.middle * every for each in subjects],
            [each.earlier for each in subjects],
            # Another evaluator may measure them in another way.
            [each.trace for each in subjects] if evaluator is self._evaluator else None,
        )
