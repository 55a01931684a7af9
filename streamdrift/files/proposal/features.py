"""Guessing which fields make features, and of which kind, from their names and values."""

import re

import numpy as np

from streamdrift.files.proposal.event_time import is_time
from streamdrift.files.proposal.fields import MIN_SHARE, Field, named
from streamdrift.files.proposal.outputs import TARGETS
from streamdrift.records.batch import Floats

# These are rules of thumb. Whole numbers with over _MAX_CODES distinct values are taken for
# quantities, and texts with over _MAX_CATEGORIES for identifiers.
_MAX_CODES = 32
_MAX_CATEGORIES = 1_000

# Patterns for the whole of a name in snake case.
IDENTIFIER = (
    r"(.+_)?(id|uuid|guid|key|token|email|phone)|index|idx|row|offset|unnamed_\d+|index_level_\d+"
)
_CODE = r"(.+_)?(id|code|zip|zipcode|postcode)"
# Under these names, whole numbers are identifiers or codes rather than quantities.
_NUMBERED = (
    r".+_(no|nr|nbr|num|number|cd)|(.+_)?id_[a-z]+|(.+_)?(sku|mcc|fips|plz|postal|zip5|upc|ean|isbn)"
    r"|(flight|route|train|bus|store|shop|branch|dept|department|account|customer|user|merchant"
    r"|vendor|supplier|product|item|order|invoice|ticket|serial|policy|room|seat|gate|station"
    r"|terminal|zone|district|tract|agent|employee|(.+_)?port)(id|no|nr|num|number)?"
)
_QUANTITY = r"(.+_)?(age|count|num|number|n|amount|quantity|qty|total|days|years)(_.+)?"
_CALENDAR = r"year|yr|quarter|season|month|mnth|week|day|period|partition|batch"


def why_left_out(field: Field) -> str | None:
    """Say why a field makes no feature, if it does not."""
    text, numbers = field.text, field.numbers
    if field.values.dtype.is_nested():
        return "an array that is no vector of fixed length"
    if text.is_empty():
        return "no values"
    if re.search(r"\[\d+:\d+\]$", field.path):
        return "its name would be read as a range of items"
    if field.is_index:
        return "the index of the rows"
    if is_time(field):
        return "a time, which always moves"
    if any(map(field.is_named, TARGETS)):
        return "a target, not an input"
    if field.is_named(_CALENDAR) and 10 * len(text.rle()) < len(text):
        return "follows the calendar, so it always moves"
    if field.is_named(IDENTIFIER) and field.distinct > min(100, len(text) / 2):
        return "an identifier"
    if numbers is not None and not _is_code(field):
        if field.is_whole and len(numbers) > 20 and (np.diff(numbers) > 0).all():
            return "a running number"
        return "an identifier" if field.is_whole and _never_repeats(numbers) else None
    if field.distinct > min(_MAX_CATEGORIES, max(len(text) / 2, 20)):
        is_prose = text.str.contains(r"\S\s+\S+\s+\S").mean() or 0
        return "free text" if is_prose > 0.5 else "an identifier, or too many values"  # type: ignore[operator]
    return None


def row_ids(fields: list[Field]) -> Field | None:
    """Return the field that tells rows apart, if one is named like an id."""
    candidates = named(fields, "id|uuid|guid", r".+_(id|uuid|guid)")
    return next((each for each in candidates if each.distinct > MIN_SHARE * len(each.values)), None)


def is_numeric(field: Field) -> bool:
    numbers = field.numbers
    if numbers is None or _is_code(field):
        return False
    is_item = field.path.endswith("]") and not field.is_column
    if is_item or field.is_named(_QUANTITY) or not field.is_whole:
        return True
    # A few small whole numbers, each seen many times, are most often codes.
    few = min(_MAX_CODES, max(len(numbers) // 10, 2))
    return field.distinct > few or bool(np.abs(numbers).max() >= 1_000)


def _is_code(field: Field) -> bool:
    if field.is_named(_CODE) or field.text.str.contains(r"^0\d+$").any():
        return True
    # Small numbers under such a name are often counts or ranks, as `education_num` is.
    is_large = field.numbers is not None and field.numbers.max() >= 100
    return is_large and field.is_whole and field.is_named(_NUMBERED)


def _never_repeats(numbers: Floats) -> bool:
    """Tell whether whole numbers are all distinct, where measurements would often coincide.

    Among n values drawn from a range of r, at least n² / 2r pairs are expected to be equal. If over
    20 are expected, none arises by chance with a probability of about e⁻²⁰.
    """
    is_crowded = len(numbers) ** 2 > 2 * 20 * (np.ptp(numbers) + 1)
    return bool(is_crowded and len(np.unique(numbers)) == len(numbers))
