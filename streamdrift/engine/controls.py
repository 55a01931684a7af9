"""What an evaluator makes of the accepts and mutes that it has been told of.

A control takes effect when a message on the partials topic names it, so a worker that repeats work
after a crash adopts it at the same place.
"""

from collections.abc import Callable, Iterable

from msgspec import field

from streamdrift.alerts.silencer import Muted, Silencer
from streamdrift.engine.baselines import Rolls
from streamdrift.engine.muting import follow_mutes
from streamdrift.records.controls import AnyControl, MuteSpan, applying
from streamdrift.records.stored import Stored

Lookup = Callable[[str], AnyControl | None]
"""Finds a control by its id."""


class ControlState(Stored):
    adopted: list[str] = []
    spans: dict[str, MuteSpan] = {}
    silencer: Silencer = field(default_factory=Silencer)
    rolls: Rolls = {}


class AdoptedControls:
    def __init__(self, state: ControlState, look_up: Lookup, fingerprint: str) -> None:
        self._state, self._look_up, self._fingerprint = state, look_up, fingerprint
        self.controls = self._find(state.adopted)

    def adopt(self, ids: Iterable[str]) -> list[AnyControl]:
        """Return those that are new, and apply to this reference and window."""
        new = [each for each in ids if each not in self._state.adopted]
        self._state.adopted += new
        self.controls += (found := self._find(new))
        return found

    def muted(self, now: int, counted: int) -> Muted:
        return follow_mutes(self.controls, self._state.spans, now, counted)

    def _find(self, ids: Iterable[str]) -> list[AnyControl]:
        return applying(filter(None, map(self._look_up, ids)), self._fingerprint)
