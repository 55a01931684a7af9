"""What came of an injected fault: how soon it was caught, and what fired without it."""

from dataclasses import dataclass, field
from datetime import timedelta

from streamdrift.config import Monitor
from streamdrift.errors import InputError
from streamdrift.records.events import Alert, Result, Window, to_datetime, to_microseconds
from streamdrift.replay.faults import Fault, FaultInjector
from streamdrift.report import wording
from streamdrift.report.run_summary import moved_features


@dataclass(frozen=True)
class Delay:
    """From the start of a fault to the end of the window that noticed it."""

    windows: int
    time: timedelta | None
    """It is set if windows are cut by time."""
    rows: int | None
    """It is set if windows are cut by row count."""

    def __str__(self) -> str:
        span = wording.duration(self.time) if self.time else wording.count(self.rows or 0, "row")
        return f"{wording.count(self.windows, 'window')} ({span})"


@dataclass
class Trial:
    """A window *notices* the fault if it lies within it and flags one of its features."""

    fault: Fault
    windows: list[Window] = field(default_factory=list)
    """The windows in which the fault was active."""
    noticed: int = 0
    """How many of them noticed it."""
    first_noticed: Delay | None = None
    alert: Alert | None = None
    """The first alert that fired for the fault."""
    delay: Delay | None = None
    """The delay until that alert."""
    masked: bool = False
    """An incident in one of its features was firing already when a window first noticed it."""
    outside: list[Alert] = field(default_factory=list)
    """The alerts that fired in windows without the fault."""
    flagged_outside: int = 0
    """Windows without the fault that flagged one of its features all the same."""

    def describe(self) -> list[str]:
        during = wording.count(len(self.windows), "window")
        lines = [f"Injected: {self.fault}, for {during} from {wording.name(self.windows[0])}."]
        if self.alert is not None:
            lines.append(f"Caught after {self.delay}: {self.noticed:,} of {during} flagged it.")
        elif self.first_noticed is not None:
            why = "an earlier incident was still firing" if self.masked else "no alert fired"
            lines.append(f"Flagged after {self.first_noticed}, in {self.noticed:,} of them; {why}.")
        else:
            lines.append("Missed: no window flagged it, and no alert fired for it.")
        also = wording.count(self.flagged_outside, "window")
        also = f", and {also} flagged the same feature" if self.flagged_outside else ""
        return [
            *lines,
            f"Outside the fault, {wording.count(len(self.outside), 'alert')} fired{also}.",
        ]


class FaultScorer:
    """Builds a `Trial` from a replay's events. Each alert follows the result that raised it."""

    def __init__(self, injector: FaultInjector, monitor: Monitor) -> None:
        self._injector = injector
        self._window = monitor.window
        self._names = set(injector.fault.names)
        self._trial = Trial(injector.fault)
        self._flagged: set[int] = set()
        self._firing: set[str] = set()

    def add(self, event: Result | Alert) -> None:
        trial, number = self._trial, self._number(event.window)
        within = number in self._injector.windows
        named = not self._names.isdisjoint(moved_features(event.findings))
        if isinstance(event, Result):
            flags = named or any(event.features[name].alert for name in self._names)
            self._judge(event.window, within, flags and event.status == "drift")
            return
        named = named or not self._names.isdisjoint(event.features)
        if event.state == "resolved":
            self._firing.discard(event.incident)
        elif event.kind == "drift" and named:
            self._firing.add(event.incident)
        explains = named or (number in self._flagged and not event.features)
        if event.state == "firing" and not within:
            trial.outside.append(event)
        elif event.state == "firing" and not trial.alert and explains:
            trial.alert, trial.delay = event, self._delay(event.window)

    def conclude(self) -> Trial:
        if not self._trial.windows:
            raise InputError(
                f"The fault struck no row: the data has none from {self._trial.fault.at} on"
                f"{' until it ends' if self._trial.fault.until else ''}. Move it to where they are."
            )
        return self._trial

    def _judge(self, window: Window, within: bool, flags: bool) -> None:
        trial = self._trial
        if not within:
            trial.flagged_outside += flags
            return
        trial.windows.append(window)
        if flags:
            self._flagged.add(self._number(window))
            trial.noticed += 1
            if trial.first_noticed is None:
                trial.first_noticed, trial.masked = self._delay(window), bool(self._firing)

    def _number(self, window: Window) -> int:
        if window.start is None or self._window.every is None:
            return window.index or 0
        return to_microseconds(window.start) // self._window.every

    def _delay(self, window: Window) -> Delay:
        number, began = self._number(window), self._injector.began or 0
        windows = sum(each <= number for each in self._injector.windows)
        if self._window.rows is None and window.end is not None:
            return Delay(windows, window.end - to_datetime(began), None)
        return Delay(windows, None, number * (self._window.rows or 0) + window.rows - began)
