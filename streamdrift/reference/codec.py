"""The one codec between objects and their stored records: JSON, with arrays stored by name.

msgspec checks the JSON against the records' types, and nothing but the classes that the records
name is built, so a file can name no code.
"""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, TypeVar, get_type_hints

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdrift.records.packing import Arrays, pack
from streamdrift.records.unpacking import unpack_checked

Array = str
"""The name of a stored array. `Annotated[Array, "f features 256"]` also gives its form: numpy's
letters for the kinds of dtype allowed, and its axes. A word stands for a length that is the same
wherever it occurs in a record and in the records inside it. `_` stands for any length, and `...`
for any axes."""


class Record(msgspec.Struct, omit_defaults=True):
    """A stored record. Its fields' names are the file's, and never change.

    They correspond to the fields of the dataclass `model` by position, so that class and its fields
    can be renamed freely. A field with a default is left out of the file when it has that value.
    """

    model: ClassVar[Any] = None


R = TypeVar("R", bound=Record)


def encode(record: Record) -> bytes:
    """Write a record, whose fields may hold arrays and the models of other records."""
    records = {each.model: each for each in Record.__subclasses__()}
    arrays: dict[int, tuple[str, NDArray[Any]]] = {}  # By identity: a shared array is stored once.

    def store(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return arrays.setdefault(id(value), (str(len(arrays)), value))[0]
        if isinstance(value, Record):
            return type(value)(*map(store, msgspec.structs.astuple(value)))
        if dataclasses.is_dataclass(value):
            return records[type(value)](*map(store, values(value)))
        if isinstance(value, tuple | list):
            return tuple(map(store, value))
        return value.item() if isinstance(value, np.generic) else value

    return pack(msgspec.to_builtins(store(record)), dict(arrays.values()))


def values(model: Any) -> list[Any]:
    return [getattr(model, each.name) for each in dataclasses.fields(model)]


def decode(kind: type[R], body: bytes) -> tuple[R, Arrays]:
    """Return a record that still holds the names of its arrays, for `build`."""
    header, arrays = unpack_checked(body)
    try:
        return msgspec.convert(header, kind), arrays
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def build(value: Any, arrays: Arrays, lengths: Mapping[str, int]) -> Any:
    """Replace records by their models, and names by their arrays, whose forms are checked."""
    if isinstance(value, tuple):
        return tuple(build(item, arrays, lengths) for item in value)
    if not isinstance(value, Record):
        return value
    known, items = dict(lengths), []
    for item, form in zip(msgspec.structs.astuple(value), _forms(type(value)), strict=True):
        items.append(_resolve(item, form, arrays, known) if form else build(item, arrays, known))
    return (value.model or type(value))(*items)


def _resolve(name: Any, form: str, arrays: Arrays, lengths: dict[str, int]) -> Any:
    if not isinstance(name, str):  # It is None, or a tuple of names.
        return name and tuple(_resolve(each, form, arrays, lengths) for each in name)
    array, (kinds, *axes) = arrays[name], form.split()
    if axes == ["..."]:
        axes = ["_"] * array.ndim
    needed = [
        length if axis == "_" else int(axis) if axis.isdigit() else lengths.setdefault(axis, length)
        for axis, length in zip(axes, array.shape, strict=True)
    ]
    if array.dtype.kind not in kinds or list(array.shape) != needed:
        raise ValueError(f"an array of {array.dtype} and shape {array.shape} is not {form!r}")
    return array


@cache
def _forms(kind: type[Record]) -> list[Any]:
    hints = get_type_hints(kind, include_extras=True)
    return [getattr(hints[name], "__metadata__", [None])[0] for name in kind.__struct_fields__]
