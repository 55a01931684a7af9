"""Which baseline each window is held to: the reference's own, an accepted one, or a rolling one.

Each is learned from the one before it, and holds from some window on. So the results of earlier
windows stay as they were. A rolling baseline follows from the rows alone. It is learned when it is
first needed, and again if its windows gain rows.
"""

from collections.abc import Sequence
from itertools import takewhile

from streamdrift.config import Monitor
from streamdrift.engine.accepting import absorbs, learn, read_windows, steady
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
# Each roll is as large as a reference, and a horizon may hold thousands. So only the latest are
# kept, and a revision that goes further back learns them again. These take about 2 MB.
_KEPT_ROLLS = 24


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
        if not self.period:
            rolls.clear()  # The setting may have been removed.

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

    def seal(self, window: int, store: WindowStore) -> None:
        """Hear that no window before this one will be judged again, and drop what rolls can go."""
        self._learn_rolls(window, store)
        settled = max((first for first in self._rolls if first <= window), default=window)
        learned = sorted(first for first, roll in self._rolls.items() if roll and first > settled)
        recent = learned[-_KEPT_ROLLS] if len(learned) > _KEPT_ROLLS else settled
        # Those between these two can be learned again from the settled one.
        kept = {first for first in self._rolls if first == settled or first >= recent}
        if len(kept) == len(self._rolls):
            return
        # An undo goes back to the roll that its accept replaced.
        accepted = [each.first for each in self._accepts]
        in_force = map(self.at, [window, settled, recent, *(first - 1 for first in accepted)])
        kept.update(accepted, (each.first for each in in_force if each))
        for first in self._rolls.keys() - kept:
            del self._rolls[first]

    def at(self, window: int) -> Accept | None:
        """Return the accept in force, without learning a roll that is due."""
        return accept_at([*self._accepts, *filter(None, self._rolls.values())], self._undos, window)

    def assessor(self, window: int, store: WindowStore) -> Assessor:
        self._learn_rolls(window, store)
        return self._assessor_of(self.at(window) if self._accepts or self._rolls else None)

    def _assessor_of(self, accept: Accept | None) -> Assessor:
        key = accept.id if accept else ""
        found = self._assessors.pop(key, None)
        if found is None or found.accept is not accept:
            found = Assessor(self._monitor, self._reference, accept)
        self._assessors = dict(list(self._assessors.items())[1 - _CACHED :]) | {key: found}
        return found

    def _learn_rolls(self, window: int, store: WindowStore) -> None:
        """Learn those that a window needs. Each period that has rows is followed by a roll."""
        if not self.period:
            return
        missing: list[int] = []
        while (before := next(store.before(window - window % self.period), None)) is not None:
            if (first := before - before % self.period + self.period) in self._rolls:
                break
            missing.append(first)
            window = before
        for first in reversed(missing):
            self._rolls[first] = self._roll(first, store)

    def _roll(self, first: int, store: WindowStore) -> Accept | None:
        assessor = self._assessor_of(self.at(first - 1))
        indexes = list(takewhile(lambda each: each >= first - self.period, store.before(first)))
        choice = steady(self._monitor, read_windows(assessor, indexes[::-1], store))
        if choice is None:
            return None
        given = derive_id("roll", first), 0, "", ""
        try:
            roll = learn(self._monitor, assessor, choice, given, first)
        except ConfigError:
            return None  # The baseline stays where it can still see, so a further trend alerts.
        return None if absorbs(self._monitor, choice, assessor, self._assessor_of(roll)) else roll
