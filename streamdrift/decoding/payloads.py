"""The bodies of model servers' requests and responses, each of which holds a batch of rows.

These are the Open Inference Protocol (V2), the V1 protocol of TensorFlow Serving and KServe, Seldon
Core's `ndarray` and `tensor`, and MLflow's data frames. `find_payloads` recognises them by their
structure, and each is then read into columns. docs/guides/model-servers.md shows them all.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.limits import check_rows, max_rows
from streamdrift.decoding.paths import ABSENT, look_up
from streamdrift.decoding.tensors import nested_rows, shaped_rows

Columns = dict[str, Sequence[Any]]

REQUEST_KEYS = ("inputs", "instances", "dataframe_records")
RESPONSE_KEYS = ("outputs", "predictions")
RESPONSE_PREFIX = "response_"
"""This goes before the name of a response's column if the request has a column of that name."""

# A logger may put a body under a key or two of its own, and Seldon's has one more: `data`.
_MAX_DEPTH = 4
_TENSOR_KEYS = frozenset(("name", "shape", "datatype", "data"))
# A V2 request may list the outputs that it wants, by these keys alone.
_REQUESTED_OUTPUT_KEYS = frozenset(("name", "parameters"))


class _Everything:
    def __contains__(self, name: object) -> bool:
        return True


Wanted = Container[str]
"""The names of the columns to read. The others are not even checked."""
EVERYTHING: Wanted = _Everything()


class Payload(NamedTuple):
    """A request or a response inside an event."""

    path: str
    is_response: bool
    reader: Callable[[str, Any, Wanted], Columns]
    name: str
    """What its rows are called as a whole, which is the only name for columns that have none."""
    content: Any

    def read(self, wanted: Wanted) -> Columns:
        """Return each column's value in each row. Raises Unreadable."""
        return self.reader(self.name, self.content, wanted)

    def is_under(self, rows: str | None) -> bool:
        """Tell whether `input.rows` allows this payload. It allows every response."""
        return rows is None or self.is_response or f"{self.path}.".startswith(f"{rows}.")

    @property
    def lists_rows(self) -> bool:
        """Tell whether this is a request with an object for each row."""
        return self.reader is _read_records and not self.is_response

    @property
    def has_tensors(self) -> bool:
        return self.reader is _read_tensors

    @property
    def is_certain(self) -> bool:
        """Tell whether no plain event would have this structure by chance."""
        return self.reader in (_read_tensors, _read_split, _read_seldon)


def find_payloads(node: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[Payload]:
    """Yield the requests and responses in an event, at its top or in the objects that it holds."""
    for key, value in node.items():
        kind = type(value)
        if kind is not list and kind is not dict:
            continue
        path = f"{prefix}{key}"
        is_response = key in RESPONSE_KEYS
        if reader := (is_response or key in REQUEST_KEYS) and _reader_of(value):
            yield Payload(path, is_response, reader, key, value)
        elif kind is list:
            if key == "data" and type(node.get("columns")) is list:
                yield Payload(prefix[:-1], False, _read_split, "inputs", node)
        elif key == "dataframe_split":
            yield Payload(path, False, _read_split, "inputs", value)
        elif key == "data" and ("ndarray" in value or "tensor" in value):
            is_response = _is_seldon_response(path, node)
            name = "outputs" if is_response else "inputs"
            yield Payload(path, is_response, _read_seldon, name, value)
        elif depth < _MAX_DEPTH:
            yield from find_payloads(value, f"{path}.", depth + 1)


def _reader_of(value: Any) -> Callable[[str, Any, Wanted], Columns] | None:
    if type(value) is dict:
        return _read_columns if set(map(type, value.values())) == {list} else None
    first = value[0] if value else None
    if type(first) is not dict:
        return _read_array
    if len(_TENSOR_KEYS.intersection(first)) >= len(_TENSOR_KEYS) - 1:  # It may lack one.
        return _read_tensors
    return None if "name" in first and first.keys() <= _REQUESTED_OUTPUT_KEYS else _read_records


def _is_seldon_response(path: str, message: dict[str, Any]) -> bool:
    """Guess the side of a Seldon message, since requests and responses have one form.

    A server adds `meta`, as a client may too. It names the columns of a response that has any.
    """
    if path.startswith(("request.", "response.")):
        return path.startswith("response.")
    data = message["data"]
    if data.get("names"):
        return "meta" in message or _are_numbered_outputs(data["names"])
    has_columns = look_up(data, "ndarray[0][0]"), look_up(data, "tensor.shape[1]")
    return "meta" in message and all(each is ABSENT for each in has_columns)


def _are_numbered_outputs(names: Any) -> bool:
    """Seldon's Python server calls the columns t:0, t:1 and so on, if the model names none."""
    return type(names) is list and names[0] == "t:0"


def _read_tensors(name: str, tensors: list[Any], wanted: Wanted) -> Columns:
    columns: Columns = {}
    for tensor in tensors:
        if type(tensor) is not dict or type(key := tensor.get("name")) is not str:
            raise Unreadable(f"an item of {quote(name)} is no tensor with a name: {quote(tensor)}")
        if key in columns:
            raise Unreadable(f"two tensors are named {quote(key)}")
        if key in wanted:
            columns[key] = shaped_rows(key, tensor.get("shape"), tensor.get("data"))
    return columns


def _read_array(name: str, data: list[Any], wanted: Wanted) -> Columns:
    return {name: nested_rows(name, data)} if name in wanted else {}


def _read_columns(name: str, columns: dict[str, list[Any]], wanted: Wanted) -> Columns:
    check_rows(max(map(len, columns.values())))
    return {key: column for key, column in columns.items() if key in wanted}


def _read_records(name: str, records: list[Any], wanted: Wanted) -> Columns:
    if set(map(type, records)) != {dict}:
        raise Unreadable(f"only some items of {quote(name)} are objects")
    keys = [key for key in dict.fromkeys(chain.from_iterable(records)) if key in wanted]
    check_rows(len(records), max_rows(len(keys)))
    return {key: list(map(dict.get, records, repeat(key))) for key in keys}


def _read_split(name: str, frame: dict[str, Any], wanted: Wanted) -> Columns:
    if type(data := frame.get("data")) is not list:
        raise Unreadable("the data frame has no array of data")
    if names := frame.get("columns"):
        return _named_columns(names, data, wanted)
    return _read_array(name, data, wanted)


def _read_seldon(name: str, data: dict[str, Any], wanted: Wanted) -> Columns:
    if type(tensor := data.get("tensor")) is dict:
        rows = shaped_rows("tensor", tensor.get("shape"), tensor.get("values"))
    elif type(rows := data.get("ndarray")) is not list:  # type: ignore[assignment]
        raise Unreadable("the message's data has neither an ndarray nor a tensor")
    check_rows(len(rows))
    names = data.get("names")
    if not names or _are_numbered_outputs(names):
        return _read_array(name, rows, wanted)
    if type(names) is list and rows and type(rows[0]) is not list:
        rows = [rows] if len(names) > 1 else [[value] for value in rows]
    whole = {} if wanted is EVERYTHING else _read_array(name, rows, wanted)
    return whole | _named_columns(names, rows, wanted)


def _named_columns(names: Any, rows: list[Any], wanted: Wanted) -> Columns:
    if type(names) is not list:
        raise Unreadable(f"the names of the columns are no array: {quote(names)}")
    names = list(map(str, names))
    if not (chosen := [name for name in names if name in wanted]):
        return {}
    if len(set(chosen)) < len(chosen):
        raise Unreadable("two columns of the batch have one name")
    if set(map(type, rows)) - {list} or set(map(len, rows)) - {len(names)}:
        raise Unreadable(f"the batch names {len(names):,} columns, and a row has another length")
    columns = dict(zip(names, zip(*rows, strict=True) if rows else repeat(()), strict=False))
    return columns if len(chosen) == len(names) else {name: columns[name] for name in chosen}


def common_length(columns: Columns) -> int:
    """Return the number of rows in a batch, unless its columns disagree on it."""
    first, *others = columns
    rows = len(columns[first])
    if len(set(map(len, columns.values()))) > 1:
        other = next(name for name in others if len(columns[name]) != rows)
        raise Unreadable(
            f"the batch's columns differ in length: {quote(first)} has {rows:,} rows, and "
            f"{quote(other)} has {len(columns[other]):,}"
        )
    return rows


def read_side_by_side(payloads: Sequence[Payload], wanted: Wanted) -> tuple[Columns, Columns]:
    """Return the columns of an event's requests, and those of its responses under other names."""
    inputs: Columns = {}
    outputs: Columns = {}
    for payload in payloads:
        columns, side = payload.read(wanted), outputs if payload.is_response else inputs
        if side and (twice := side.keys() & columns.keys()):
            raise Unreadable(
                f"the event has two batches with {quote(min(twice))}. Set input.rows to one of "
                f"them, such as {quote(payload.path)}"
            )
        side |= columns
    for name in sorted(inputs.keys() & outputs.keys()):
        outputs[RESPONSE_PREFIX + name] = outputs.pop(name)
    return inputs, outputs
