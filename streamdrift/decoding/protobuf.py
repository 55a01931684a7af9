"""Protobuf messages, read by descriptors from the registry. No generated classes are needed."""

from base64 import b64decode
from collections.abc import Callable
from decimal import Context, Decimal
from functools import cache
from operator import attrgetter
from typing import Any

from confluent_kafka.schema_registry.common.protobuf import _init_pool, _is_builtin
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamdrift.decoding.errors import Unreadable, quote

Convert = Callable[[Any], Any]


def compile_schema(texts: dict[str, str]) -> Callable[[bytes], Any]:
    """Return a reader for the last of these files, which may import the others."""
    pool = DescriptorPool()
    _init_pool(pool)  # Google's and Confluent's own types, which schemas import without naming.
    try:
        for name, text in texts.items():
            if not _is_builtin(name):
                file = FileDescriptorProto.FromString(b64decode(text))
                file.name = name
                pool.Add(file)
    except (DecodeError, TypeError, ValueError) as error:
        raise Unreadable(quote(error)) from None

    @cache
    def message_type(indexes: tuple[int, ...]) -> tuple[Convert, Convert]:
        message = file.message_type[indexes[0]]
        names = [file.package, message.name]
        for index in indexes[1:]:
            message = message.nested_type[index]
            names.append(message.name)
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
        return GetMessageClass(descriptor).FromString, _converter(descriptor)

    def read(body: bytes) -> Any:
        try:
            indexes, start = ((0,), 1) if body[0] == 0 else _message_indexes(body)
            parse, convert = message_type(indexes)
            return convert(parse(body[start:]))
        except (DecodeError, IndexError, ValueError, ArithmeticError):
            raise Unreadable("the message is not valid Protobuf for its schema") from None

    return read


def _message_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Read which of the file's message types follows: a count, then that many zigzag varints."""
    numbers: list[int] = []
    at = number = shift = 0
    while not numbers or len(numbers) <= numbers[0]:
        if at > 64:
            raise IndexError(at)
        number |= (body[at] & 0x7F) << shift
        shift += 7
        if body[at] < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
        at += 1
    return tuple(numbers[1:]), at


def _decimal(message: Any) -> Decimal:
    digits = int.from_bytes(message.value[:64], signed=True)
    return Decimal(digits).scaleb(-message.scale, Context(prec=60))


def _only(name: str) -> Convert:
    return lambda message: _converter(message.DESCRIPTOR)(message)[name]


def _any_value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    return None if kind in (None, "null_value") else _only(kind)(message)


_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda message: message.ToDatetime(),
    "google.protobuf.Duration": lambda message: message.seconds + message.nanos / 1e9,
    "google.protobuf.Struct": _only("fields"),
    "google.protobuf.ListValue": _only("values"),
    "google.protobuf.Value": _any_value,
    "confluent.type.Decimal": _decimal,
}


@cache
def _converter(descriptor: Descriptor) -> Convert:
    """Return a function from a message to a dict.

    A field that can tell unset from zero is then missing when unset. Any other reads as its
    default, as Protobuf defines.
    """
    fields = [(field, _field_converter(field)) for field in descriptor.fields]
    plain = [field.name for field, convert in fields if convert is None and not field.has_presence]
    others = [(f.name, f.has_presence, convert) for f, convert in fields if f.name not in plain]
    # One name more, so that the getter gives a tuple however few the fields are.
    plain_values = attrgetter(*plain, "DESCRIPTOR", "DESCRIPTOR")

    def to_dict(message: Any) -> dict[str, Any]:
        row = dict(zip(plain, plain_values(message), strict=False))
        for name, has_presence, convert in others:
            if has_presence and not message.HasField(name):
                row[name] = None
            else:
                row[name] = convert(getattr(message, name)) if convert else getattr(message, name)
        return row

    return to_dict


def _field_converter(field: FieldDescriptor) -> Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = _value_converter(field.message_type.fields_by_name["value"]) or (lambda x: x)
        return lambda entries: {str(key): value(entries[key]) for key in entries}
    convert = _value_converter(field)
    if field.is_repeated:
        return (lambda items: list(map(convert, items))) if convert else list
    return convert


def _value_converter(field: FieldDescriptor) -> Convert | None:
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    if (kind := field.message_type) is None:
        return None
    if kind.file.name == "google/protobuf/wrappers.proto":
        return attrgetter("value")
    # The converter is looked up late, since a message type may contain itself.
    return _WELL_KNOWN.get(kind.full_name) or (lambda message: _converter(kind)(message))
