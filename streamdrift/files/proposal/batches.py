"""Guessing whether a sample's events are batches, and turning those into rows.

A monitor's paths tell a batch from a plain event. Without a monitor, only the sample can.
"""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from math import isclose
from typing import Any

from streamdrift.decoding.envelopes import open_event
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.payloads import (
    EVERYTHING,
    RESPONSE_KEYS,
    Columns,
    Payload,
    find_payloads,
    read_side_by_side,
)
from streamdrift.decoding.tensors import unboxed
from streamdrift.decoding.where import RowFilter
from streamdrift.files.fields import flatten
from streamdrift.files.proposal.embeddings import is_plainly_embedding
from streamdrift.files.proposal.fields import snake_case

Row = dict[str, Any]

# No feature of a plain event is taken to be this large, and every epoch time since 2001 is.
_MIN_EPOCH = 1e9
# Two arrays of one fixed length are often a plain event's two vectors. More are seldom that.
_MIN_FIXED_ARRAYS = 3
# The names that servers give to a model's only output, or to its decision.
_GENERIC_OUTPUT = re.compile(r"(response_)?(predict|predictions|outputs?[-_]*\d*|output_label)")
_NAMES_PROBABILITY = re.compile(r"prob|score|conf|pred|output|^p[\W_\d]", re.IGNORECASE)
_ROUNDING = 0.025  # Five probabilities that are rounded to two decimals may miss 1 by this much.

_AROUND = "it is outside the batch's inputs"
_OUTPUT = "an output of the model, not an input"


@dataclass
class _Batch:
    payloads: list[Payload]
    inputs: Columns
    outputs: Columns
    around: Row
    """The event's other fields, by path."""

    @property
    def size(self) -> int:
        return Counter(map(len, self.inputs.values())).most_common(1)[0][0]

    @property
    def width(self) -> int:
        firsts = (column[0] for column in self.inputs.values() if column)
        return sum(len(first) if type(first) is list else 1 for first in firsts)


@dataclass(frozen=True)
class BatchRows:
    """The rows of a sample of batches, and what a proposal should know about their fields."""

    rows: list[Row] = field(default_factory=list)
    rows_path: str | None = None
    no_features: dict[str, str] = field(default_factory=dict)
    """The fields that may be a time or an output but no feature, with the reason."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """The fields of responses that are records of their own, with advice."""

    aliases: dict[str, str] = field(default_factory=dict)
    """Names that say what the responses' fields hold, where their own names do not."""

    @property
    def are_responses(self) -> bool:
        return (self.rows_path or "").rpartition(".")[2] in RESPONSE_KEYS

    def why_no_feature(self, path: str) -> str | None:
        return self.no_features.get(path) or self.no_features.get(path.partition("[")[0])


def batch_rows(
    events: list[Row], rows_path: str | None, where: RowFilter, max_rows: int
) -> BatchRows | None:
    """Return rows drawn evenly from the events' batches, or None if most events are plain."""
    batches, plain, problems = [], 0, Counter[str]()
    for event in events:
        content, around = open_event(event, rows_path)
        if not isinstance(content, dict) or where.excludes(around | content):
            continue
        try:
            if batch := _read(content, around, rows_path):
                batches.append(batch)
            elif not any(find_payloads(content)):
                plain += where.admits(around | content)
        except Unreadable as error:
            if any(payload.is_certain for payload in find_payloads(content)):
                problems[str(error)] += 1
            else:
                plain += 1
    requests = [batch for batch in batches if batch.inputs]
    responses = [batch for batch in batches if not batch.inputs]
    if not requests and responses:
        requests, responses = _widest_as_requests(responses)
        path = requests[0].payloads[0].path
        rows_path = rows_path or (path if path.rpartition(".")[2] in RESPONSE_KEYS else None)
    if not requests or len(batches) <= plain or not _are_batches(requests):
        if problems.total() > plain + len(requests):
            raise Unreadable(problems.most_common(1)[0][0])
        return None
    if all(payload.lists_rows for batch in batches for payload in batch.payloads):
        paths = {payload.path for batch in batches for payload in batch.payloads}
        rows_path = rows_path or (paths.pop() if len(paths) == 1 else None)
    _wrap_lone_vectors(requests)

    no_features = {path: _AROUND for batch in requests for path in batch.around}
    no_features |= {name: _OUTPUT for batch in requests for name in batch.outputs}
    for name in {name for batch in requests for name in batch.inputs}:
        no_features.pop(name, None)
    elsewhere = {name: _advice(batch) for batch in responses[:100] for name in batch.outputs}
    outputs = max((batch.outputs for batch in requests), key=len)
    return BatchRows(
        _rows(requests, max_rows), rows_path, no_features, elsewhere, _aliases(outputs)
    )


def _read(content: Row, around: Row, rows_path: str | None) -> _Batch | None:
    """Read all of an event's columns, if it has a payload or an object of arrays."""
    found = list(find_payloads(content))
    payloads = [each for each in found if each.is_under(rows_path)]
    inputs, outputs = read_side_by_side(payloads, EVERYTHING)
    taken = [each.path for each in found]
    if not found and rows_path is None:
        holders = {key: value for key, value in content.items() if type(value) is dict}
        for key, node in ({"": content} | holders).items():
            arrays = {name: value for name, value in node.items() if type(value) is list}
            arrays = {name: it for name, it in arrays.items() if not is_plainly_embedding(name, it)}
            if len(arrays) > max(len(inputs), 1) and len(set(map(len, arrays.values()))) == 1:
                inputs, taken = dict(arrays), [key] if key else list(arrays)
    if not any(inputs.values()) and not any(outputs.values()):
        return None
    others = {key: value for key, value in around.items() if not isinstance(value, dict | list)}
    inside = tuple(f"{path}." for path in taken)
    others |= {path: value for path, value in flatten(content) if not f"{path}.".startswith(inside)}
    return _Batch(payloads, inputs, outputs, others)


def _widest_as_requests(responses: list[_Batch]) -> tuple[list[_Batch], list[_Batch]]:
    """Watch the responses, where there is nothing else. Seldon's requests may look like them."""
    layouts = Counter(frozenset(batch.outputs) for batch in responses)
    common = [names for names, count in layouts.most_common(2) if 10 * count > layouts.total()]
    widest = max(common or layouts, key=len)
    chosen = [batch for batch in responses if not widest.isdisjoint(batch.outputs)]
    others = [batch for batch in responses if widest.isdisjoint(batch.outputs)]
    return [_Batch(batch.payloads, batch.outputs, {}, batch.around) for batch in chosen], others


def _are_batches(batches: list[_Batch]) -> bool:
    """Tell batches from plain events that merely have arrays, or a field called `inputs`."""
    if 2 * sum(any(p.is_certain for p in batch.payloads) for batch in batches) > len(batches):
        return True
    lengths_vary = len({batch.size for batch in batches}) > 1
    votes = sum(_outweighs_event(b) and (lengths_vary or _is_no_vector(b)) for b in batches)
    return 2 * votes > len(batches)


def _outweighs_event(batch: _Batch) -> bool:
    """Tell whether the rows hold more than the event around them, or it has no number to watch."""
    numbers = (value for value in batch.around.values() if type(value) in (int, float))
    if batch.width > len(batch.around):
        return True
    return all(value >= _MIN_EPOCH for value in numbers) and (
        batch.width > 1 or len(batch.around) == 1
    )


def _is_no_vector(batch: _Batch) -> bool:
    """Tell whether arrays of a fixed length are unlike the vectors of a plain event."""
    firsts = [column[0] for column in batch.inputs.values() if column]
    if len(firsts) >= _MIN_FIXED_ARRAYS or any(type(first) in (list, str) for first in firsts):
        return True
    if len(firsts) > 1:
        return bool(batch.payloads)
    return any(each.lists_rows or each.name == "instances" for each in batch.payloads)


def _wrap_lone_vectors(batches: list[_Batch]) -> None:
    """Give one row to the requests of a model without batches, whose tensors have shapes like [4].

    Such a tensor always has the same length, and stands alone or beside tensors of one value.
    """
    lengths = defaultdict(set)
    for batch in batches:
        for name, column in batch.inputs.items():
            lengths[name].add(len(column))
    if any(len(seen) > 1 for seen in lengths.values()):
        return
    is_alone = len(lengths) == 1 and any(each.is_certain for each in batches[0].payloads)
    for batch in batches if is_alone or {1} in lengths.values() else ():
        if any(len(each) > 1 and type(each[0]) in (list, str) for each in batch.inputs.values()):
            continue
        for side in (batch.inputs, batch.outputs):
            side |= {name: [list(column)] for name, column in side.items() if len(column) > 1}


def _rows(batches: list[_Batch], max_rows: int) -> list[Row]:
    step = max(sum(batch.size for batch in batches) / max_rows, 1)
    rows, seen = [], 0
    for batch in batches:
        size = batch.size
        kept = [(at + 1) // step > at // step for at in range(seen, seen + size)]
        seen += size
        beside = {key: value for key, value in batch.around.items() if type(value) is list}
        around = {key: value for key, value in batch.around.items() if key not in beside}
        columns = {
            name: list(compress(unboxed(column), kept))
            for name, column in (batch.inputs | batch.outputs | beside).items()
            if len(column) == size and (name not in beside or "." not in name)
        }
        for name in [name for name in columns if "." in name]:
            with suppress(TypeError, ValueError):  # Raised unless the rows are vectors.
                columns |= _spelled_out(name, columns)
        for values in zip(*columns.values(), strict=True):
            rows.append(around | dict(zip(columns, values, strict=True)))
    return rows


def _spelled_out(name: str, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Replace a vector that has a dot in its name with its items, which a path can then reach."""
    items = list(zip(*map(list.copy, columns[name]), strict=True))
    del columns[name]
    return {f"{name}[{at}]": list(column) for at, column in enumerate(items)}


def _aliases(outputs: Columns) -> dict[str, str]:
    """Name a server's generic output, or columns that are named after their classes alone."""
    firsts = [value for column in outputs.values() for value in unboxed(column)[:1]]
    are_shares = all(type(value) in (int, float) and 0 <= value <= 1 for value in firsts)
    add_up = len(firsts) > 1 and are_shares and isclose(sum(firsts), 1, abs_tol=_ROUNDING)
    if add_up and not any(map(_NAMES_PROBABILITY.search, outputs)):
        return {name: f"proba_{snake_case(name)}" for name in outputs}
    return {name: "prediction" for name in outputs if _GENERIC_OUTPUT.fullmatch(name)}


def _advice(response: _Batch) -> str:
    path = response.payloads[0].path
    advice = "in responses that are records of their own, which are skipped"
    if path.rpartition(".")[2] in RESPONSE_KEYS:
        return f"{advice}. For a monitor of those, pass --set rows={path}"
    return advice
