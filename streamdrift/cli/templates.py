"""The files that `init` writes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import groupby

import yaml
from jinja2 import Environment, StrictUndefined

from streamdrift.config.variables import escape, is_secret
from streamdrift.files.proposal import Proposal
from streamdrift.records.text import printable
from streamdrift.reference.periods import ENOUGH_WINDOWS

_LOGIN = re.compile(r"(?<=://)[^/,]*@")
_PLAIN = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z_$][\w.${}:/-]*(?<!:)", re.I)
_ITEM = re.compile(r"(.*)\[(\d+)\]")


def monitor_text(
    name: str, topic: str, kafka: Mapping[str, str], proposal: Proposal, labels: Mapping[str, str]
) -> tuple[str, list[str]]:
    """Return a commented monitor file, and the variables that stand in for its secrets."""
    variables: list[str] = []
    input = {key: value for key, value in proposal.input.items() if key != "topic"}
    jinja = Environment(undefined=StrictUndefined, trim_blocks=True)
    jinja.filters.update(
        scalar=_scalar, literal=_literal, printable=printable, with_ranges=_with_ranges
    )
    template = files(__package__).joinpath("assets/monitor.yaml.jinja").read_text("utf-8")
    text = jinja.from_string(template).render(
        name=name,
        topic=topic,
        kafka=_without_secrets(kafka, "KAFKA", variables),
        registry=_without_secrets(input.pop("registry", None) or {}, "REGISTRY", variables),
        input=input,
        proposal=proposal,
        labels=labels,
        enough_windows=ENOUGH_WINDOWS,
    )
    return text, variables


def _without_secrets(
    properties: Mapping[str, str], prefix: str, variables: list[str]
) -> dict[str, str]:
    """Replace each secret with an environment variable, and add its name to `variables`."""
    safe = dict(properties)
    for key, value in properties.items():
        if (is_secret(key) or _LOGIN.search(value)) and "${" not in value:
            variables.append(re.sub(r"\W", "_", f"{prefix}_{key}").upper())
            safe[key] = f"${{{variables[-1]}}}"
    return safe


def _with_ranges(paths: Sequence[str]) -> Iterator[str]:
    """Write the items of a vector that follow one another as `embedding[0:16]`."""

    def run_of(numbered: tuple[int, str]) -> object:
        item = _ITEM.fullmatch(numbered[1])
        is_plain = item and item[2] == str(int(item[2]))
        return (item[1], int(item[2]) - numbered[0]) if item and is_plain else numbered

    for _, group in groupby(enumerate(paths), run_of):
        first, *rest = (path for _, path in group)
        item = _ITEM.fullmatch(first)
        yield f"{item[1]}[{item[2]}:{int(item[2]) + len(rest) + 1}]" if item and rest else first


def _literal(value: str | bool) -> str:
    """Write a setting so that loading it reads no environment variable."""
    return str(value).lower() if isinstance(value, bool) else _scalar(escape(value))


def _scalar(text: str) -> str:
    """Write text as YAML on one line, in quotes unless it is plainly safe without."""
    if _PLAIN.fullmatch(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).strip()


def topology_text(monitor_file: str) -> str:
    return f'''"""Start with: faust -A topology worker -l info"""

from pathlib import Path

from streamdrift.worker import App

app = App(Path(__file__).with_name({monitor_file!r}))


@app.agent(app.alerts)
async def on_alert(alerts):
    """Act on alerts here. One can come twice after a crash, with the same `id`."""
    async for alert in alerts:
        print(alert.state, alert.severity, repr(alert.summary), flush=True)
'''
