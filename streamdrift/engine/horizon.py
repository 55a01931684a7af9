"""When a window can no longer be revised.

A window's horizon runs on the wall clock, from the later of its end and its last growth. So no
timestamp in the data can age another window, and a row within the horizon of the present is never
late.
"""

from sortedcontainers import SortedDict

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Windowing
from streamdrift.engine.position import Position
from streamdrift.engine.state import WindowState
from streamdrift.windows.watermark import BEFORE_ALL

MAX_WINDOWS = 10_000
"""Revisable windows behind the stream, and as many again ahead of it. Bounds a backlog's memory."""


def first_revisable(
    windows: "SortedDict[int, WindowState]", settings: Windowing, position: Position
) -> int:
    """Return the oldest window that may still take rows, as far as these windows tell."""
    every, horizon = settings.every or 1, settings.effective_horizon
    present = (position.heard - horizon) // every
    first = BEFORE_ALL
    if _reaches_present(windows, present, position.heard // every):
        # The past is closed too, but for what runs on into the present and may still be filling.
        first = present
        for index in windows.irange(None, present - 1, reverse=True):
            if (first - index) * every > horizon or position.heard - windows[index].grew >= horizon:
                break
            first = index
    else:
        for index, held in windows.items():
            if index >= present or position.heard - held.grew < horizon:
                break
            first = index + 1
    behind = windows.bisect_left(min(position.passed, position.front))
    if behind > MAX_WINDOWS:
        first = max(first, windows.keys()[behind - MAX_WINDOWS])
    return min(first, position.passed, position.now // every)


def excess_strays(windows: "SortedDict[int, WindowState]", position: Position) -> list[int]:
    """Return the furthest windows ahead of the stream, if there are too many of them."""
    return list(windows.islice(windows.bisect_right(position.front) + MAX_WINDOWS))


def _reaches_present(windows: "SortedDict[int, WindowState]", first: int, last: int) -> bool:
    """A thin window proves nothing: it may hold a few stray times."""
    recent = (windows[index] for index in windows.irange(first, last))
    return any(held.status in ("ok", "drift") and held.published >= MIN_ROWS for held in recent)
