"""Parsing JSON as producers really write it, within limits of size and nesting."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamdrift.decoding.errors import Unreadable

MAX_MESSAGE_BYTES = 16 << 20
MAX_NESTING = 256

PARSE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

# Brackets in Avro or Protobuf mean nothing. JSON may follow a registry's header or a BOM.
_STARTS_JSON = re.compile(rb"(?:\0....|\xef\xbb\xbf)?\s*[\[{]\s*[\[\]{}\"\w-]", re.DOTALL)
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_NOT_FINITE = rb"NaN|-?Infinity|(?<![\d.])-?[\d.]++[eE]\+?\d{3,}"
_MAY_BE_NOT_FINITE = re.compile(rb"NaN|Infinity|[eE]\+?\d{3}")
_STRING_OR_NOT_FINITE = re.compile(rb"%s|(%s)" % (_STRING, _NOT_FINITE), re.DOTALL)
_NOT_BRACKETS = re.compile(_STRING + rb'|[^\[\]{}"]+', re.DOTALL)


def parse(text: bytes) -> Any:
    """Parse one document. NaN and Infinity, which Python's own encoder writes, become null."""
    try:
        return msgspec.json.decode(text)
    except PARSE_ERRORS:
        repaired = text.removeprefix(BOM_UTF8)
    if _MAY_BE_NOT_FINITE.search(repaired):
        repaired = _STRING_OR_NOT_FINITE.sub(_finite, repaired)
    try:
        return msgspec.json.decode(repaired)
    except PARSE_ERRORS as error:
        raise Unreadable(_why(text, error)) from None


def with_nulls(text: bytes) -> bytes:
    """Repair NaN and Infinity quickly, or make the text invalid if they stand inside a string."""
    # A raw tab is blank space between values, and an error within a string.
    text = text.replace(b"NaN", b"null\t").replace(b"-Infinity", b"null\t")
    return text.replace(b"Infinity", b"null\t")


def _finite(token: re.Match[bytes]) -> bytes:
    with suppress(ValueError):
        if token[1] and not math.isfinite(float(token[1])):
            return b"null"
    return token[0]


def _why(text: bytes, error: Exception) -> str:
    if not text.strip():
        return "the message is empty"
    try:
        text.decode()
    except UnicodeDecodeError:
        return "the message is not UTF-8 text"
    return f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"


def past_limits(texts: Sequence[bytes]) -> dict[int, str]:
    """Return the place of each message that is too large or too deep, with the reason."""
    if max(map(len, texts), default=0) <= 2 * MAX_NESTING:
        return {}
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    reasons = {
        at: f"the message has {sizes[at]:,} bytes, over the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
        for at in np.flatnonzero(sizes > MAX_MESSAGE_BYTES).tolist()
    }
    if reasons:
        texts = [b"" if at in reasons else text for at, text in enumerate(texts)]
        sizes[list(reasons)] = 0
    # Only a message with many opening brackets can be deep. Setting one bit makes [ into {.
    openings = np.flatnonzero(np.frombuffer(b"".join(texts), np.uint8) | 0x20 == ord("{"))
    counts = np.diff(openings.searchsorted(sizes.cumsum()), prepend=0)
    for at in np.flatnonzero(counts > MAX_NESTING).tolist():
        if _STARTS_JSON.match(texts[at]) and _depth(texts[at]) > MAX_NESTING:
            reasons[at] = f"the message is nested over {MAX_NESTING} levels deep, the limit"
    return reasons


def _depth(text: bytes) -> int:
    brackets = np.frombuffer(_NOT_BRACKETS.sub(b"", text), np.uint8) | 0x20
    steps = np.where(brackets == ord("{"), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))
