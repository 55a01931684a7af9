"""Builds a monitor from `fit`'s keywords, and writes one as YAML or as a sentence."""

from typing import Any

import yaml

from streamdrift.config import Monitor, parse_monitor
from streamdrift.config.variables import escape_block
from streamdrift.files.proposal import propose
from streamdrift.report import wording
from streamdrift.schema import KEYS
from streamdrift.wording import listing


def complete(document: dict[str, Any], data: Any) -> tuple[Monitor, list[str]]:
    """Return the monitor that some settings describe, and notes on what was left out of it.

    Features and a window that the settings lack are proposed from the data.
    """
    input, window, notes = document.get("input", {}), document.get("window", {}), []
    has_window = bool(window.keys() & {"every", "rows"})
    if data is not None and not (has_window and input.keys() & set(KEYS.values())):
        proposal = propose(data, input)
        input = proposal.input
        window = window if has_window else proposal.window | window
        notes = [f"Left out {field}: {why}." for field, why in proposal.left_out.items()]
    document = {"name": "model", **document, "input": escape_block(input), "window": window}
    return parse_monitor(document, source="fit"), notes


def to_yaml(monitor: Monitor, reference: str) -> str:
    document = monitor.model_dump(mode="json", exclude_defaults=True)
    document |= {"input": escape_block(document["input"]), "reference": reference}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def describe(monitor: Monitor) -> str:
    input = monitor.input
    roles = ("timestamp", "score", "prediction", "label", "positive", "segment_by")
    named = "" if input.task == "binary" else f"; task: {input.task}"
    named += "".join(f"; {role}: {name}" for role in roles if (name := input.field(role)))
    named += "".join(f"; where {path} is {' or '.join(each)}" for path, each in input.where.items())
    features = listing(input.features, limit=8)
    return f"{monitor.name} watches {features} in {wording.windowing(monitor.window)}{named}."
