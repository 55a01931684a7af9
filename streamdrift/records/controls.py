"""What an operator tells a running monitor: accept, mute, or undo one of those.

A control never changes once it is written. Times are in microseconds, by the wall clock.
"""

from collections.abc import Iterable

from streamdrift.records.stored import Stored


class Control(Stored):
    id: str
    at: int
    who: str
    why: str


class Mute(Control, tag="mute"):
    feature: str | None
    """None stands for the whole monitor."""
    until: int


class Accept(Control, tag="accept"):
    """From the window `first` on, results are held to `baseline`."""

    fingerprint: str
    """That of the reference and window to which it applies."""
    first: int
    features: list[str]
    """Empty for all of them, and for the model's outputs."""
    oldest: int
    windows: int
    rows: int
    """These three describe the windows that it was learned from."""
    baseline: bytes
    history: int
    """No window is compared with those before this one, since the step to it was accepted."""

    @property
    def scheduled(self) -> bool:
        """Is it a roll of a rolling baseline, which no one gave at any time?"""
        return not self.at


class Undo(Control, tag="undo"):
    target: str
    """The id of a mute or an accept."""
    first: int | None = None
    """The first window that an accept no longer applies to."""


AnyControl = Mute | Accept | Undo


def applying(controls: Iterable[AnyControl], fingerprint: str) -> list[AnyControl]:
    """Leave out the accepts of another reference or window. A mute outlasts a refit."""
    return [it for it in controls if not isinstance(it, Accept) or it.fingerprint == fingerprint]


class MuteSpan(Stored):
    """Where in the stream a mute held, which lets a replay hold back the same alerts."""

    after: int
    """The last window that alerts had counted when it began."""
    until: int | None = None
    """The same when it ended."""
