"""Finding a CSV file's separator and header, below any title."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamdrift.files.names import fold

MAX_TITLE_LINES = 100

_SEPARATORS = (",", ";", "\t", "|")


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: list[str]
    lines: int
    """How many lines come before the data."""


def find_header(lines: Sequence[str], paths: Sequence[str]) -> Header:
    """Take the line that names most of the paths, or else the first that is as full as the data."""
    wanted = set(map(fold, paths))
    used = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    # A file of one column shows no separator, and then any that it lacks will do.
    unused = [mark for mark in _SEPARATORS if mark not in used][:1]
    splits = {mark: _split(lines, mark) for mark in unused + used}

    def merit(header: Header) -> tuple[int, int]:
        return len(wanted.intersection(map(fold, header.names))), _filled(header.names)

    best = max((header for headers in splits.values() for header in headers), key=merit)
    if merit(best)[0]:
        return best
    return max(map(_first_full, splits.values()), key=lambda found: found[0])[1]


def _split(lines: Sequence[str], separator: str) -> list[Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [Header(separator, [cell.strip() for cell in row], reader.line_num) for row in reader]


def _filled(cells: list[str]) -> int:
    """Count the cells with text. pandas and R leave the first of a header empty."""
    return 1 + sum(map(bool, cells[1:])) if any(cells) else 0


def _first_full(rows: list[Header]) -> tuple[tuple[bool, int], Header]:
    """Return the header under one separator, after how well that separator fits."""
    rows = [row for row in rows if any(row.names)] or rows
    later = rows[len(rows) // 2 :]
    width = Counter(len(row.names) for row in later).most_common(1)[0][0]
    fullest = max(_filled(row.names) for row in later if len(row.names) == width)
    header = next(row for row in rows if _filled(row.names) >= fullest)
    # Decimal commas split the data evenly too, but leave no line of names.
    named = not any(name.lstrip("+-")[:1].isdigit() for name in header.names[1:])
    return (named or header is rows[0], width), header
