"""Figures of one window: a feature's distribution, and a pair of features before and after."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdrift.records.batch import Floats
from streamdrift.records.measures import Beyond, PairTable
from streamdrift.records.profile import Profile, Target
from streamdrift.report import style
from streamdrift.report.style import Json
from streamdrift.report.timeline import MIN_SHOWN_SHARE
from streamdrift.wording import figures

# An outer bin reaches to the extreme value, so it is drawn at most this many times as wide as its
# neighbour. This and the next two values were chosen for legibility.
_MAX_TAIL_WIDTH = 3
# Past this ratio of the widest bin to the narrowest, a true scale would hide most of them.
_MAX_WIDTH_RATIO = 60
# The effect axis spans at least this share of the largest bin's contribution to the target rate.
_MIN_EFFECT_RANGE = 0.3

# Plotly would drop a label that overhangs the figure, and the last is that of unseen categories.
_NAMED_TICKS = {"ticks": "", "ticklabeloverflow": "allow", "autotickangles": [0, -45, -90]}


# Values beyond the reference's range get a bar beside the axis, which gives up this much of the
# figure's width. The bar takes this much.
_TAIL_ROOM, _TAIL_BAR = 0.18, 0.12


class Tail(NamedTuple):
    """A window's values on one side of the reference's range."""

    side: int
    """0 below it, and 1 above."""
    share: float
    text: str


def tails(profile: Profile, beyond: Beyond | None, rows: float) -> list[Tail]:
    if beyond is None or profile.edges is None:
        return []
    sides = (
        ("below", beyond.below, profile.edges[0], beyond.mean_below),
        ("above", beyond.above, profile.edges[-1], beyond.mean_above),
    )
    found = []
    for side, (word, count, limit, mean) in enumerate(sides):
        if (share := count / rows) >= MIN_SHOWN_SHARE:
            limit_text, *mean_text = figures(limit) if mean is None else figures(limit, mean)
            lines = [f"<b>{share:.0%} {word} {limit_text}</b>", *(f"mean {it}" for it in mean_text)]
            found.append(Tail(side, round(share, 5), "<br>".join(lines)))
    return found


def distribution(
    profile: Profile, shares: Floats, target: Target, beyond: Sequence[Tail] = ()
) -> Json:
    """Overlay the reference and a window, and draw beneath them each bin's effect on the target.

    A bar's area is its share of the rows, or its effect: the bin's target rate (`concept`) ×
    (window's share − reference's share). Traces keep that quantity in `customdata`, and
    `layout.meta` holds what the page needs to redraw the figure for another window.
    """
    labels, inside = style.labels(profile.labels, 22), shares.copy()
    for tail in beyond:
        inside[-tail.side] = max(0, inside[-tail.side] - tail.share)
    edges = _true_scale(profile)
    if edges is None:
        centres, widths = np.arange(len(labels), dtype=np.float64), np.ones(len(labels))
        xaxis = style.x_axis(tickvals=centres, ticktext=labels, **_NAMED_TICKS)
    else:
        centres, widths, xaxis = (edges[:-1] + edges[1:]) / 2, np.diff(edges), style.x_axis()

    def bars(name: str, values: Floats, form: str, colour: str, fill: float) -> Json:
        return {
            "type": "bar",
            "name": name,
            "x": centres,
            "y": values / widths,
            "width": widths * (fill if edges is None else 1),
            "customdata": values,
            "hovertext": list(map(style.tooltip, profile.labels)),
            "hovertemplate": f"%{{hovertext}}<br>{name} %{{customdata:{form}}}<extra></extra>",
            "marker": {"color": colour, "line": {"color": "white", "width": 0.5}},
        }

    reference = np.array(profile.shares)
    traces = [
        bars("Reference", reference, ".1%", "#ccd3db", 0.84),
        bars("Window", inside, ".1%", style.BLUE, 0.4),
    ]
    if edges is not None:  # The window's bars cover the reference's here, so they are translucent.
        outline = {"color": style.BLUE, "width": 1.25}
        traces[1]["marker"] = {"color": "rgba(43, 98, 168, 0.2)", "line": outline}
    # The y axis is labelled only if heights are shares, since densities mean little to a reader.
    scale: Json = {"tickformat": "~%", "showticklabels": edges is None, "showgrid": edges is None}
    scale |= {"anchor": "free"}
    layout: Json = {"annotations": [], "yaxis": style.y_axis(**scale)}
    if profile.concept is not None:
        concept = np.array(profile.concept)
        effect = concept * (shares - reference) * shares.any()
        form = "+.2%" if target.is_share else "+,.3~r"
        scale_below = scale if target.is_share else scale | {"tickformat": ",.3~r"}
        for name, colour, part in (
            ("Raises the target", style.AMBER, effect.clip(min=0)),
            ("Lowers the target", style.TEAL, effect.clip(max=0)),
        ):
            traces.append(bars(name, part, form, colour, 0.84) | {"yaxis": "y2"})
        xaxis["anchor"] = "y2"
        # Without a minimum range, the axis would zoom in until sampling noise looked like an
        # effect.
        least = _MIN_EFFECT_RANGE * float(np.max(abs(concept) * reference / widths))
        floor = {"autorangeoptions": {"include": [-least, least]}}
        layout = {
            "yaxis": style.y_axis(domain=[0.42, 1], **scale),
            "yaxis2": style.y_axis(domain=[0, 0.3], nticks=4, **scale_below, **floor),
            "annotations": [style.heading("Effect on the target", 0, 0.31)],
        }
    tail_width = 1.0 if edges is None else widths.sum() * _TAIL_BAR / (1 - _TAIL_ROOM)
    templates = [_tail_template(side, tail_width) for side in (0, 1)]
    figure = style.figure(
        traces,
        320 if profile.concept is None else 420,
        xaxis=xaxis | {"fixedrange": True, "domain": [0, 1]},
        barmode="overlay",
        showlegend=True,
        meta={"widths": widths, "concept": profile.concept, "tails": templates},
        shapes=[],
        **layout,
    )
    for side, share, text in beyond:
        template, layout = templates[side], figure["layout"]
        layout["xaxis"]["domain"][side] = template["edge"]
        layout["shapes"].append(template["bar"] | {"y1": share / tail_width})
        layout["annotations"].append(template["note"] | {"y": share / tail_width, "text": text})
    return figure


def _tail_template(side: int, width: float) -> Json:
    """Return a tail's bar and note, without their height. `width` is the bar's in the x unit."""
    place = {"xref": "paper", "yref": "y"}
    fill = {"fillcolor": "rgba(201, 63, 44, 0.3)", "line": {"color": style.RED, "width": 1.25}}
    anchor = ("left", "right")[side]
    font = {"font": {"color": style.RED}, "align": anchor, "showarrow": False}
    return {
        "width": width,
        "edge": abs(side - _TAIL_ROOM),
        "bar": {"type": "rect", "x0": side, "x1": abs(side - _TAIL_BAR), "y0": 0, **place, **fill},
        "note": {"x": side, "xanchor": anchor, "yanchor": "bottom", **place, **font},
    }


def pair(features: list[str], table: PairTable) -> Json:
    """Two features' joint shares, on one colour scale, in the reference and in the window."""
    traces = [
        {
            "type": "heatmap",
            "z": np.round(shares, 4),
            "xaxis": axis,
            "coloraxis": "coloraxis",
            "xgap": 1,
            "ygap": 1,
            "hovertemplate": "%{y} and %{x}<br>%{z:.1%} of rows<extra></extra>",
        }
        for axis, shares in (("x", table.reference), ("x2", table.window))
    ]

    def ticks(title: str, labels: list[str]) -> Json:
        return {
            "title": {"text": title, "font": {"size": 12, "color": style.INK}},
            "tickvals": list(range(len(labels))),
            "ticktext": style.labels(labels, 22),
            "tickfont": {"size": 10},
            **_NAMED_TICKS,
            "showline": False,
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        }

    titles = style.labels(features)
    columns = ticks(titles[1], table.columns)
    return style.figure(
        traces,
        380,
        xaxis=style.x_axis(domain=[0, 0.48], **columns),
        xaxis2=style.x_axis(domain=[0.52, 1], **columns),
        yaxis=style.y_axis(**ticks(titles[0], table.rows)),
        coloraxis={"colorscale": [[0, "#f6f8fb"], [1, "#17427c"]], "showscale": False},
        annotations=[style.heading("Reference", 0), style.heading("Window", 0.52)],
    )


def _true_scale(profile: Profile) -> Floats | None:
    """Return the edges to draw a number's bins between, or None to draw them side by side."""
    if profile.edges is None or len(profile.edges) < 7:
        return None
    if not any(" to " in each for each in profile.labels):  # Each bin is a single value.
        return None
    edges = np.array(profile.edges)
    edges[0] = max(edges[0], edges[1] - _MAX_TAIL_WIDTH * (edges[2] - edges[1]))
    edges[-1] = min(edges[-1], edges[-2] + _MAX_TAIL_WIDTH * (edges[-2] - edges[-3]))
    widths = np.diff(edges)
    return edges if widths.max() < _MAX_WIDTH_RATIO * widths.min() else None
