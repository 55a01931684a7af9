"""How much of a window the data covers. A file, a topic or an outage may begin or end inside one.

The rule reads only the times of the window's own rows, so it is the same live and in a backtest.
"""

from streamdrift.baseline import Baseline
from streamdrift.config import Windowing
from streamdrift.engine.accumulator import WindowAccumulator

# The chance that rows which come at random leave an end of their window as empty as counts.
_BY_CHANCE = 1e-4
# A share of a window that moves its mean of a steadily rising feature by under the effect floor.
_NEGLIGIBLE = 0.02


def coverage(
    window: Windowing, baseline: Baseline, total: WindowAccumulator, effective_rows: float
) -> float:
    """Return 1 for a whole window, and for any other the share of it that its rows span.

    A time window is whole unless one of its ends is emptier than is usual in the reference, so a
    stream that sleeps every night has whole days.
    """
    if window.every is None:
        share = total.rows / (window.rows or 1)
        return share if share < 1 - _NEGLIGIBLE else 1.0
    if total.span is None:
        return 1.0  # An earlier release summarized these rows.
    (first, last), every, traffic = total.span, window.every, baseline.traffic
    lead = tail = baseline.longest_gap or every
    if traffic is not None and traffic.every == every:
        lead, tail = traffic.lead, traffic.tail
    empty = max(first % every - lead, every - last % every - tail) / every
    whole = empty <= max(1 - _BY_CHANCE ** (1 / max(effective_rows, 1)), _NEGLIGIBLE)
    return 1.0 if whole else (last - first) / every
