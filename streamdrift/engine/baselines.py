"""Which baseline each window is held to: the reference's own, an accepted one, or a rolling one.

Each is learned from the one before it, and holds from some window on. So the results of earlier
windows stay as they were. A rolling baseline follows from the rows alone. It is learned when it is
first needed, and again if its windows gain rows.
"""

from collections.abc import Sequence
from itertools import takewhile

from streamdrift.config import Monitor
from streamdrift.engine.accepting import learn, read_windows, steady
from streamdrift.engine.assessor import Assessor
from streamdrift.engine.lookback import WindowStore
from streamdrift.errors import ConfigError
from streamdrift.records.controls import Accept, AnyControl, Undo, applying
from streamdrift.records.ids import derive_id
from streamdrift.reference import Reference
from streamdrift.windows.watermark import AFTER_ALL

Rolls = dict[int, Accept | None]
"""By their first window. None says that nothing could be learned at that time."""

_CACHED = 3  # Revisions go back to the last baseline, and seldom further.


def accept_at(accepts: Sequence[Accept], undos: Sequence[Undo], window: int) -> Accept | None:
    """Return the accept in force. An undo also takes back the rolls built on its target."""
    firsts = {each.id: each.first for each in accepts}
    spans = {
        each.target: range(firsts[each.target] + 1, each.first + 1)
        for each in undos
        if each.target in firsts and each.first is not None and each.first <= window
    }

    def undone(accept: Accept) -> bool:
        built_on = any(accept.first in span for span in spans.values())
        return accept.id in spans or (accept.scheduled and built_on)

    standing = (each for each in accepts if each.first <= window and not undone(each))
    return max(standing, key=lambda each: (each.first, not each.scheduled, each.at), default=None)


def accept_in_force(controls: Sequence[AnyControl], fingerprint: str) -> Accept | None:
    """Return the latest accept that an operator gave, and has not undone."""
    accepts = [it for it in applying(controls, fingerprint) if isinstance(it, Accept)]
    return accept_at(accepts, [each for each in controls if isinstance(each, Undo)], AFTER_ALL)


class Baselines:
    def __init__(self, monitor: Monitor, reference: Reference, rolls: Rolls) -> None:
        """`rolls` is kept up to date."""
        self._monitor, self._reference, self._rolls = monitor, reference, rolls
        self._accepts: list[Accept] = []
        self._undos: list[Undo] = []
        self._assessors = {"": Assessor(monitor, reference, None)}
        self.period = monitor.rolling_windows
        """How many windows a rolling baseline lasts, or 0."""

    def adopt(self, control: AnyControl) -> None:
        if isinstance(control, Accept):
            self._accepts.append(control)
        elif isinstance(control, Undo):
            self._undos.append(control)

    def forget(self, window: int) -> None:
        """Hear that a window has gained rows, or a new baseline."""
        for assessor in self._assessors.values():
            assessor.lookback.forget(window)
        for first in [each for each in self._rolls if each > window]:
            del self._rolls[first]

    def seal(self, window: int) -> None:
        """Hear that no window before this one will be judged again."""
        needed = self.at(window), max((each for each in self._rolls if each <= window), default=0)
        for first, roll in list(self._rolls.items()):
            if first < needed[1] and (roll is None or roll is not needed[0]):
                del self._rolls[first]

    def at(self, window: int) -> Accept | None:
        """Return the accept in force, without learning a roll that is due."""
        return accept_at([*self._accepts, *filter(None, self._rolls.values())], self._undos, window)

    def assessor(self, window: int, store: WindowStore) -> Assessor:
        if self.period:
            for first in self._missing_rolls(window, store):
                self._rolls[first] = self._roll(first, store)
        return self._assessor_of(self.at(window) if self._accepts or self._rolls else None)

    def _assessor_of(self, accept: Accept | None) -> Assessor:
        key = accept.id if accept else ""
        found = self._assessors.pop(key, None)
        if found is None or found.accept is not accept:
            found = Assessor(self._monitor, self._reference, accept)
        self._assessors = dict(list(self._assessors.items())[1 - _CACHED :]) | {key: found}
        return found

    def _missing_rolls(self, window: int, store: WindowStore) -> list[int]:
        """Each period that has rows is followed by a roll."""
        missing: list[int] = []
        while (before := next(store.before(window - window % self.period), None)) is not None:
            if (first := before - before % self.period + self.period) in self._rolls:
                break
            missing.insert(0, first)
            window = before
        return missing

    def _roll(self, first: int, store: WindowStore) -> Accept | None:
        assessor = self._assessor_of(self.at(first - 1))
        indexes = list(takewhile(lambda each: each >= first - self.period, store.before(first)))
        choice = steady(self._monitor, read_windows(assessor, indexes[::-1], store))
        given = derive_id("roll", first), 0, "", ""
        try:
            return choice and learn(self._monitor, assessor, choice, given, first)
        except ConfigError:
            return None  # The baseline stays where it can still see, so a further trend alerts.
