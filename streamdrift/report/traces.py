"""Lines, bands and marks along a `WindowAxis`. Each takes a value for every window, or NaN.

None is drawn across windows that have no value, so a time without data is a gap.
"""

import numpy as np

from streamdrift.records.batch import Flags, Floats
from streamdrift.report import style
from streamdrift.report.axis import WindowAxis
from streamdrift.report.style import Json

_MAX_DOTS = 60  # A longer line has a dot only where a value stands alone.
_DIGITS = 6


def line(
    axis: WindowAxis, values: Floats, name: str, colour: str, form: str, dash: str = "solid"
) -> Json:
    positions = axis.drawn(values)
    breaks = axis.breaks(positions)
    x = np.insert(axis.x[positions], breaks, axis.x[positions[breaks - 1]] + axis.width)
    y = np.insert(values[positions].round(_DIGITS), breaks, np.nan)
    gaps = np.isnan(np.r_[np.nan, y, np.nan])
    dots = gaps[:-2] & gaps[2:] | (len(y) <= _MAX_DOTS and dash == "solid")
    return {
        "type": "scatter",
        "name": name,
        "x": axis.write(x),
        "y": y,
        "mode": "lines+markers" if dots.any() else "lines",
        "line": {"color": colour, "width": 1.75 if len(y) < 300 else 1, "dash": dash},
        "marker": {"size": 4 if dots.all() or not dots.any() else 4 * dots, "line": {"width": 0}},
        "meta": name,
        "hovertemplate": f"%{{meta}} %{{y:{form}}}<extra></extra>",
    }


def band(axis: WindowAxis, lower: Floats, upper: Floats, name: str) -> Json:
    """Each bound spans its whole window, so that even a single window has a band."""
    positions = axis.drawn(upper + 0 * lower)
    x, y = [np.empty(0)], [np.empty(0)]
    for piece in filter(len, np.split(positions, axis.breaks(positions))):
        sides = np.add.outer(axis.x[piece], [-axis.width / 2, axis.width / 2]).ravel()
        x += [sides, sides[::-1], sides[:1]]
        y += [upper[piece].repeat(2), lower[piece].repeat(2)[::-1], np.array([np.nan])]
    return {
        "type": "scatter",
        "name": name,
        "x": axis.write(np.concatenate(x)[:-1]),
        "y": np.concatenate(y)[:-1].round(_DIGITS),
        "mode": "none",
        "fill": "toself",
        "fillcolor": "rgba(127, 149, 178, 0.18)",
        "hoverinfo": "skip",
    }


def marks(
    axis: WindowAxis,
    values: Floats,
    chosen: Flags,
    name: str,
    symbol: str = "diamond",
    colour: str = style.RED,
) -> Json:
    positions = axis.drawn(np.where(chosen, values, np.nan))
    return {
        "type": "scatter",
        "name": name,
        "x": axis.write(axis.x[positions]),
        "y": values[positions].round(_DIGITS),
        "mode": "markers",
        "marker": {"symbol": symbol, "size": 8 if len(values) < 200 else 6, "color": colour},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
