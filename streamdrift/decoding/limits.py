"""Limits on one message, and on the messages that are decoded together.

Size alone does not bound memory: `[],` is 3 bytes of JSON and 64 of Python, and an Avro array of
nulls takes no bytes at all. So values are counted too, before or while they are built.
"""

from math import inf

from streamdrift.decoding.errors import Unreadable

# These are round numbers, far above ordinary events: Kafka's default limit on a message is 1 MB.
MAX_MESSAGE_BYTES = 16 << 20
MAX_NESTING = 256
MAX_ROWS = 250_000
# This limits rows × fields, since a row takes memory even for the fields that it lacks. It allows
# MAX_ROWS for a monitor of up to 24 fields.
_MAX_CELLS = 6_000_000

# The costliest JSON within this limit, one object with distinct keys, takes about 250 MB to parse.
MAX_VALUES = 2_000_000
CONTAINER = 3
"""How many values an array or an object counts as, beside those in it."""

TOO_MANY_VALUES = (
    f"the message holds over {MAX_VALUES:,} values, the limit. An array or object counts as "
    f"{CONTAINER}"
)


def max_rows(fields: int) -> int:
    return min(MAX_ROWS, _MAX_CELLS // max(fields, 1))


def check_rows(rows: int, limit: int = MAX_ROWS) -> None:
    if rows > limit:
        raise Unreadable(too_many_rows(rows, limit))


def too_many_rows(rows: int, limit: int = MAX_ROWS) -> str:
    return f"the message has {rows:,} rows, over the limit of {limit:,}"


class OverBudget(Exception):
    """More values were made than a `ValueBudget` had left."""


class ValueBudget:
    """Counts down the values that decoding may still build, to bound its memory."""

    __slots__ = ("left",)

    def __init__(self) -> None:
        self.left: float = inf

    def spend(self, values: float) -> None:
        self.left -= values
        if self.left < 0:
            raise OverBudget
