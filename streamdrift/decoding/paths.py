"""Field paths: `income`, `applicant.income`, `embedding[3]`.

At each level, a key spelled like the whole rest of the path wins over a step into a nested value.
So one monitor reads nested events and the flat files that are exported from them.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

_STEP = re.compile(r"\[(\d+)\]\.?|([^.\[]+)\.?")

ABSENT: Any = object()


def first_step(path: str) -> tuple[str, str]:
    """Split a path into its first key or index, and the rest."""
    step = _STEP.match(path)
    return (step[1] or step[2], path[step.end() :]) if step else (path, "")


def top_keys(paths: Iterable[str]) -> set[str]:
    """Return the keys under which a document may hold these paths."""
    return {key for path in paths for key in (path, first_step(path)[0])}


def as_index(step: str) -> int | None:
    return int(step) if step.isascii() and step.isdigit() and len(step) < 10 else None


def look_up(node: Any, path: str) -> Any:
    """Return the value at a path in a parsed document, or ABSENT."""
    if isinstance(node, dict) and path in node:
        return node[path]
    step, rest = first_step(path)
    if isinstance(node, dict) and step in node:
        child = node[step]
    elif (
        isinstance(node, list | np.ndarray)
        and (index := as_index(step)) is not None
        and index < len(node)
    ):
        child = node[index]
    else:
        return ABSENT
    return look_up(child, rest) if rest else child
