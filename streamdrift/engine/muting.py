"""Which mutes hold, by the wall clock in a worker and by their spans in a replay."""

from collections.abc import Iterable, Mapping

from streamdrift.alerts.silencer import Muted
from streamdrift.records.controls import AnyControl, Mute, MuteSpan, Undo


def mutes_in_force(controls: Iterable[AnyControl], now: int) -> list[Mute]:
    controls = list(controls)
    undone = {each.target for each in controls if isinstance(each, Undo)}
    mutes = (each for each in controls if isinstance(each, Mute))
    return [each for each in mutes if now < each.until and each.id not in undone]


def follow_mutes(
    controls: Iterable[AnyControl], spans: dict[str, MuteSpan], now: int, counted: int
) -> Muted:
    """Begin and end the mutes' spans at the window `counted`, and return what is muted now."""
    # Workers' clocks differ a little, so a span that has ended stays ended.
    holding = {
        each.id: each.feature
        for each in mutes_in_force(controls, now)
        if spans.setdefault(each.id, MuteSpan(counted)).until is None
    }
    for mute, span in spans.items():
        if span.until is None and mute not in holding:
            span.until = counted
    return set(holding.values())


def muted_in(controls: Iterable[AnyControl], spans: Mapping[str, MuteSpan], window: int) -> Muted:
    """Return what was muted when a worker counted a window."""
    return {
        each.feature
        for each in controls
        if isinstance(each, Mute) and (span := spans.get(each.id))
        if span.after < window and (span.until is None or window <= span.until)
    }
