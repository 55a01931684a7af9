"""What all figures share. A figure is plotly's JSON, so a report is drawn without importing it."""

import html
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from streamdrift.records.text import printable

Json = dict[str, Any]

INK = "#1c2530"
MUTED = "#66717e"
GRID = "#eceef1"
REFERENCE = "#a3adb8"
BLUE = "#2b62a8"
RED = "#c93f2c"
TEAL = "#1f8a80"
AMBER = "#c98410"
PURPLE = "#7a57a8"

FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"

_TOOLTIP_WIDTH = 40


def label(text: str, max_length: int = 24) -> str:
    return _escape(_shorten(printable(text), max_length))


def labels(texts: Sequence[str], max_length: int = 24) -> list[str]:
    """Label several names. Those that would look alike show the part in which they differ."""
    names = list(map(printable, texts))
    short = [_shorten(name, max_length) for name in names]
    for alike in _repeats(short):
        shared = len(commonprefix([names[at] for at in alike]))  # noqa: RUF071
        start = max(0, shared - max_length // 3)
        for at in alike:
            rest = "…" * (start > 0) + names[at][start:]
            short[at] = rest if len(rest) <= max_length else f"{rest[: max_length - 1]}…"
    for alike in _repeats(short):
        for number, at in enumerate(alike, 1):
            short[at] += f" ({number})"
    return list(map(_escape, short))


def tooltip(text: str) -> str:
    """Make users' text a tooltip. It is whole, and wrapped to fit a phone."""
    lines = textwrap.wrap(printable(text), _TOOLTIP_WIDTH, drop_whitespace=False)
    return "<br>".join(map(_escape, lines))


def _shorten(text: str, max_length: int) -> str:
    """Keep both ends. Long names, such as dotted paths, tend to differ at the last."""
    head = max_length // 3
    return text if len(text) <= max_length else f"{text[:head]}…{text[head + 1 - max_length :]}"


def _repeats(texts: Sequence[str]) -> list[list[int]]:
    places = defaultdict(list)
    for at, text in enumerate(texts):
        places[text].append(at)
    return [each for each in places.values() if len(each) > 1]


def _escape(text: str) -> str:
    """Plotly reads tags and entities in a label, and TeX between dollars."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def x_axis(**settings: Any) -> Json:
    line = {"showline": True, "linecolor": REFERENCE, "ticks": "outside", "tickcolor": REFERENCE}
    return {"showgrid": False, "zeroline": False, "automargin": True, **line, **settings}


def y_axis(**settings: Any) -> Json:
    return {
        "gridcolor": GRID,
        "zerolinecolor": REFERENCE,
        "automargin": True,
        "fixedrange": True,
        "nticks": 6,
        "ticklabelstandoff": 6,
        **settings,
    }


def heading(text: str, x: float, y: float = 1) -> Json:
    """An annotation that names a panel, above its top left corner."""
    anchor = {"xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    return {"text": text, "x": x, "y": y, "showarrow": False, "font": {"color": INK}, **anchor}


def figure(traces: list[Json], height: int, **layout: Any) -> Json:
    return {
        "data": traces,
        "layout": {
            "height": height,
            "margin": {"l": 8, "r": 8, "t": 28, "b": 8},
            "font": {"family": FONT, "size": 12, "color": MUTED},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "hoverlabel": {"bgcolor": "white", "bordercolor": REFERENCE, "font": {"color": INK}},
            "showlegend": False,
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            **layout,
        },
    }
