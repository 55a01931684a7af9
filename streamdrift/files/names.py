"""Matching a monitor's paths to a table's columns, whatever their case and spacing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from streamdrift.decoding.errors import quote
from streamdrift.decoding.paths import first_step, top_keys
from streamdrift.errors import InputError


def fold(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name).casefold())


def match_columns(paths: Sequence[str], names: Sequence[str], source: str) -> dict[str, int]:
    """Return the place of the column for each path, or for its first step, that has one."""
    exact, loose = defaultdict(list), defaultdict(list)
    keys = top_keys(paths)
    for at, name in enumerate(names):
        exact[name].append(at)
        if name not in keys:
            loose[fold(name)].append(at)
    matches = {}
    for path in paths:
        for key in (path, first_step(path)[0]):
            places = exact.get(key) or loose.pop(fold(key), [])
            if len(places) > 1:
                raise InputError(
                    f"{source} has {len(places)} columns that could be {quote(key)}: columns "
                    f"{places[0] + 1} and {places[1] + 1}. Rename or remove one."
                )
            if places:
                matches[key], exact[key] = places[0], places
                break
    return matches


def no_column(path: str, names: Iterable[str], used: Sequence[str], source: str) -> InputError:
    """Return the error for a field that the data lacks. It offers the nearest unused name."""
    names = list(filter(None, names))
    spare = {fold(name): name for name in names if name not in used}
    everything = {fold(name): name for name in names} | spare
    nearest = (
        get_close_matches(fold(path), spare, 1)
        or get_close_matches(fold(path), everything, 1)
        or get_close_matches(fold(path), spare or everything, 1, cutoff=0)
    )
    hint = f" The nearest is {quote(everything[nearest[0]])}." if nearest else ""
    return InputError(
        f"{source} has no column {quote(path)}.{hint} Correct the name in the monitor or the data."
    )
