"""Proposes a monitor's `input` and `window` blocks, and checks that they can read the data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from streamdrift.config.input import MAX_EMBEDDINGS, MAX_FEATURES, Input
from streamdrift.config.loading import parse_monitor
from streamdrift.config.variables import escape_block
from streamdrift.decoding import Decoder
from streamdrift.decoding.errors import quote
from streamdrift.errors import InputError
from streamdrift.files.format_inference import FormatInference
from streamdrift.files.proposal.batches import BatchRows
from streamdrift.files.proposal.features import is_numeric, row_ids, why_left_out
from streamdrift.files.proposal.fields import Field
from streamdrift.files.proposal.roles import assign_roles
from streamdrift.files.proposal.sampling import SampledColumns, sample_data, sample_events
from streamdrift.files.proposal.tasks import propose_task
from streamdrift.files.proposal.windows import choose_window
from streamdrift.files.reading import read
from streamdrift.files.tables import TableChunk
from streamdrift.records.batch import Decoded, Ints
from streamdrift.records.conventions import Conventions
from streamdrift.records.outputs import ROLES
from streamdrift.schema import KEYS

_ROLES = ("timestamp", "time_of_day", "score", "prediction", "label")


@dataclass(frozen=True)
class Proposal:
    input: dict[str, Any]
    window: dict[str, Any]
    windows: int
    """How many such windows the data fills."""
    left_out: dict[str, str]
    """Each field that was not used, and why."""


def propose(sources: Any, known: Mapping[str, Any] | None = None) -> Proposal:
    """Propose a monitor for files or a data frame. `known` holds keys of `input` to keep.

    If it lists any feature, none is added.
    """
    known = _normalized(known or {})
    sample = sample_data(sources, known, _named(known))
    return _propose(sample, known, lambda input: read(sources, input), ordered=True)


def propose_for_events(
    records: Sequence[tuple[bytes | None, int]], known: Mapping[str, Any], *, ordered: bool
) -> Proposal:
    """Propose a monitor for a topic's values and record times. One partition is `ordered`."""
    known = _normalized(known)
    values = [value for value, _ in records]
    times = np.array([time for _, time in records], np.int64)
    sample = sample_events(values, known)
    return _propose(sample, known, lambda input: [Decoder(input).decode(values, times)], ordered)


def _normalized(known: Mapping[str, Any]) -> Mapping[str, Any]:
    """As `Input` does, list the values of `where`, and give `timestamp: [Date, Time]` two keys."""
    if known.get("where") is not None:
        where = _validated({"where": known["where"], "numeric": ["any"]}).where
        known = {**known, "where": {path: list(values) for path, values in where.items()}}
    if not isinstance(known.get("timestamp"), list | tuple):
        return known
    input = _validated({"timestamp": list(known["timestamp"]), "numeric": ["any"]})
    return {**known, "timestamp": input.timestamp, "time_of_day": input.time_of_day}


def _named(known: Mapping[str, Any]) -> list[str]:
    roles = [known[role] for role in (*_ROLES, "segment_by", "id") if known.get(role)]
    if isinstance(score := known.get("score"), dict):
        roles = [*(each for each in roles if each is not score), *score.values()]
    return [*roles, *_features(known), *known.get("where", ())]


def _features(block: Mapping[str, Any]) -> list[str]:
    return [path for key in KEYS.values() for path in block.get(key) or ()]


def _propose(
    sample: SampledColumns,
    known: Mapping[str, Any],
    read_all: Callable[[Input], Iterable[Decoded]],
    ordered: bool,
) -> Proposal:
    block, left_out = _assign(sample, known)
    if sample.from_events:
        block = _format_settings(sample, _validated(block)) | block

    # A sample can miss the one value that `fit` would refuse, so the proposal reads all the data.
    rows = 0
    times: list[Ints] = []
    input = _validated(block)
    for decoded in read_all(input):
        rows += len(decoded.batch)
        times += [] if decoded.batch.time is None else [decoded.batch.time]
        for role, values in decoded.batch.outputs.items():
            if input.task != "binary" or role in known or role not in block:
                continue
            values = values[~np.isnan(values)]
            usable = (values >= 0) & (values <= 1) if role == "score" else np.isin(values, (0, 1))
            if not usable.all():
                left_out[block.pop(role)] = f"no {role}, since it holds {values[~usable][0]:g}"
    window, count = choose_window(rows, np.concatenate(times) if times else None, ordered=ordered)
    if time_of_day := block.pop("time_of_day", None):
        block["timestamp"] = [block["timestamp"], time_of_day]
    return Proposal(block, window, count, left_out)


def _assign(
    sample: SampledColumns, known: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    block = ({"rows": sample.rows_path} if sample.rows_path else {}) | dict(known)
    taken = set(_named(known)) - {known.get("segment_by")}
    by_path = {path: _field(path, sample) for path in sample.other_paths}
    batches = sample.batches or BatchRows()
    if batches.are_responses:  # The model's outputs are this monitor's features.
        known = {"score": None, "prediction": None, **known}
    given = {role: by_path.get(str(known[role])) for role in _ROLES if role in known}
    listed = set(_features(known))
    unlisted = [field for path, field in by_path.items() if path not in listed]
    if task := propose_task(unlisted, known, sample.own_names):
        block |= task.input
        taken |= task.taken
        given |= dict.fromkeys(ROLES)
    roles, left_out = assign_roles([by_path[path] for path in by_path if path not in taken], given)
    block |= roles
    left_out |= task.left_out if task else {}
    left_out = batches.elsewhere | left_out
    if listed:
        return block, dict(batches.elsewhere)

    taken |= {*roles.values(), *left_out}
    fields = [by_path[path] for path in by_path if path not in taken]
    embeddings: list[str] = []
    for path in sample.embeddings:
        is_full = len(embeddings) == MAX_EMBEDDINGS
        reason = f"past the limit of {MAX_EMBEDDINGS} embeddings" if is_full else None
        if reason := batches.why_no_feature(path) or reason:
            left_out[path] = reason
        elif path not in taken:
            embeddings.append(path)
    if embeddings:
        block["embeddings"] = embeddings
        if "id" not in block and (ids := row_ids(fields)):  # They name a finding's example rows.
            block["id"] = ids.path
            fields.remove(ids)
    numeric: list[str] = []
    categorical: list[str] = []
    for field in fields:
        is_full = len(numeric) + len(categorical) + len(embeddings) == MAX_FEATURES
        reason = f"past the limit of {MAX_FEATURES:,} features" if is_full else why_left_out(field)
        if reason := batches.why_no_feature(field.path) or reason:
            left_out[field.path] = reason
        else:
            (numeric if is_numeric(field) else categorical).append(field.path)
    if not numeric and not categorical and not embeddings:
        reasons = "".join(f" {quote(path)}: {why}." for path, why in list(left_out.items())[:5])
        raise InputError(f"No field of the data looks like a feature.{reasons} Name them yourself.")
    return block | {"numeric": numeric, "categorical": categorical}, left_out


def _field(path: str, sample: SampledColumns) -> Field:
    if sample.batches is None:
        return Field(path, sample.columns[path], path in sample.index)
    alias = sample.batches.aliases.get(path)
    return Field(path, sample.columns[path], is_column=True, alias=alias)


def _validated(block: Mapping[str, Any]) -> Input:
    input = escape_block(block) | {"topic": None}
    return parse_monitor({"name": "m", "input": input, "window": {"rows": 1}}, "The proposal").input


def _format_settings(sample: SampledColumns, input: Input) -> dict[str, str | bool]:
    """Return the date and decimal settings that a file would not need, but single events do."""
    frame = pl.DataFrame(sample.columns)
    table = TableChunk(frame, "The sample", frame.columns, range(1, len(frame) + 1))
    formats = FormatInference(input, lambda: iter([table]), Conventions())
    formats.rewrite(table, {path: table.column_or_nulls(path) for path in input.paths})
    return formats.settings
