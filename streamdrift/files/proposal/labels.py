"""Proposes how late labels are joined, from a sample of the rows and one of the labels."""

from collections.abc import Mapping
from typing import Any

from streamdrift.decoding.errors import quote
from streamdrift.decoding.ids import read_ids
from streamdrift.errors import InputError
from streamdrift.files.proposal.event_time import ANY_TIME
from streamdrift.files.proposal.features import IDENTIFIER
from streamdrift.files.proposal.fields import Field, named
from streamdrift.files.proposal.outputs import LABEL
from streamdrift.files.proposal.sampling import SampledColumns
from streamdrift.wording import listing

# Labels may be repeated and corrected, but an id has far more values than a class does.
_MIN_DISTINCT_SHARE = 0.3


def propose_join(
    rows: SampledColumns, labels: SampledColumns, input: Mapping[str, Any], known: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Return `input.id` and the `labels` block. `input` and `known` hold keys of each to keep."""
    fields = _fields(labels)
    own, theirs = _ids(_fields(rows), fields, input.get("id"), known.get("id"))
    block = {"rows": labels.rows_path} if labels.rows_path else {}
    others = [each for each in fields if each.path not in (theirs, known.get("timestamp"))]
    return own, {"id": theirs, "label": known.get("label") or _label(others, input)} | block | {
        **known
    }


def _fields(sample: SampledColumns) -> list[Field]:
    return [Field(path, values) for path, values in sample.columns.items()]


def _ids(
    rows: list[Field], labels: list[Field], own: str | None, theirs: str | None
) -> tuple[str, str]:
    """Pair a field of each side: by their shared values, or by name if the samples share none."""
    ranked = []
    for label in _candidates(labels, theirs):
        values = read_ids(label.values).drop_nulls().implode()
        for row in _candidates(rows, own):
            shared = read_ids(row.values).is_in(values).sum()
            is_named = row.is_named(IDENTIFIER) or label.is_named(IDENTIFIER)
            if shared or (is_named and row.name == label.name) or (own and theirs):
                ranked.append(((is_named, shared, row.name == label.name), row.path, label.path))
    if not ranked:
        raise InputError(
            "No field looks like an id that both the rows and the labels have. Pass --set id=FIELD "
            "for the rows, and --set labels.id=FIELD for the labels."
        )
    return max(ranked)[1:]


def _candidates(fields: list[Field], given: str | None) -> list[Field]:
    if given:
        return [each for each in fields if each.path == given]
    times = named(fields, *ANY_TIME)
    return [
        each
        for each in fields
        if each not in times
        and not each.values.dtype.is_nested()
        and (each.numbers is None or each.is_whole)
        and each.distinct > _MIN_DISTINCT_SHARE * len(each.values)
    ]


def _label(fields: list[Field], input: Mapping[str, Any]) -> str:
    same = [each for each in fields if each.path == input.get("label")]
    rest = [each for each in fields if each not in named(fields, IDENTIFIER, *ANY_TIME)]
    if found := same or named(fields, *LABEL) or (rest if len(rest) == 1 else []):
        return found[0].path
    choice = listing([quote(each.path) for each in fields], limit=6) if fields else "no other field"
    raise InputError(
        f"Cannot tell which field is the label, of {choice}. Pass --set labels.label=FIELD."
    )
