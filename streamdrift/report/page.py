"""The page: as one offline file for a report, or as a shell and its content for a live view."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from streamdrift.report.page_model import PageModel
from streamdrift.report.payload import pack
from streamdrift.report.run_summary import BacktestNotes
from streamdrift.report.timeline import Timeline
from streamdrift.writing import write_file

if TYPE_CHECKING:
    from jinja2 import Environment

# They share one global scope, and are run in this order.
_FIGURE_SCRIPTS = (
    "dom.js",
    "unpack.js",
    "choice.js",
    "trends.js",
    "closeup.js",
    "bars.js",
    "page.js",
)


def write_report(timeline: Timeline, path: str | Path, notes: BacktestNotes | None = None) -> None:
    write_file(Path(path), report(timeline, notes).encode())


def report(timeline: Timeline, notes: BacktestNotes | None = None) -> str:
    """Return a page that needs no other file, and that a browser lets fetch nothing."""
    model, name = PageModel(timeline, notes, live=False), timeline.monitor.name
    story = render("story.html", model=model)
    scripts = [plotly_script(), *map(_asset, _FIGURE_SCRIPTS)]
    return render(
        "page.html",
        title=f"{name}: drift report",
        policy=f"script-src {' '.join(map(_digest, scripts))}",
        css=_asset("page.css"),
        verdict=render("verdict.html", monitor=name, scope=model.scope, verdict=model.verdict),
        story=story,
        # The data holds only numbers and base64, so nothing in it can close its element.
        data=orjson.dumps(pack(timeline, model, len(story.encode()))).decode(),
        scripts=scripts,
        live=False,
        figures=True,
    )


def live_shell(monitor: str | None, *, among_others: bool) -> str:
    """Return a page that fetches its content from `live/data`. Without `monitor`, it lists all."""
    scripts = list(map(_asset, [*(_FIGURE_SCRIPTS if monitor else ["dom.js"]), "live.js"]))
    return render(
        "page.html",
        title=f"{monitor or 'All monitors'}: live drift",
        policy=f"script-src 'self' {' '.join(map(_digest, scripts))}; connect-src 'self'",
        css=_asset("page.css"),
        verdict="",
        story="",
        scripts=scripts,
        live=True,
        figures=monitor is not None,
        monitor=monitor,
        among_others=among_others,
    )


def render(template: str, **values: object) -> str:
    """Fill in one of the templates in `assets`, which escape every value."""
    return _templates().get_template(template).render(**values)


@cache
def plotly_script() -> str:
    return files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")


@cache
def _templates() -> "Environment":
    # This import waits, so that a replay without a report starts sooner.
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    return Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _digest(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
