"""Decodes batches of junk under a cap on memory: `python -m tests.decoding.junk MEGABYTES [NAME]`.

The cap is on what the process may map beyond what it has when a batch is ready.
"""

import json
import resource
import sys

import psutil

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from tests.registry import Registry, avro_bytes, avro_record, framed, message_type

GOOD = b'{"t": 5, "x": 1, "c": "a"}'
MEGABYTE = 1 << 20
NODE = """name: "node.proto" syntax: "proto3" message_type { name: "Node"
  field { name: "t" number: 1 type: TYPE_INT32 }
  field { name: "c" number: 2 type_name: ".Node" label: LABEL_REPEATED }
  field { name: "x" number: 3 type: TYPE_INT32 label: LABEL_REPEATED } }"""


def array(item, count):
    return b"[%s%s]" % ((item + b",") * (count - 1), item)


def event(field, junk):
    return GOOD[:-1] + b', "%s": %s}' % (field, junk)


def distinct_keys(count):
    text = bytearray(b"{")
    digits = bytes(range(35, 92))
    for at in range(count):
        text += b'"%s":"ab",' % bytes(digits[at // 57**place % 57] for place in range(4))
    return bytes(text[:-1]) + b"}"


def avro(registry, items, count, item=b""):
    schema = avro_record("Row", t="long", c={"type": "array", "items": items})
    return (
        framed(registry, schema)
        + b"\n"
        + avro_bytes("long", count)
        + item * (count if item else 0)
        + b"\0"
    )


def protobuf(registry, payload):
    return registry.protobuf(message_type(NODE, "Node"))({"t": 5}) + payload


# Each makes a batch, and says whether its records are rejected.
CASES = {
    "empty arrays in a category": (lambda _: [event(b"c", array(b"[]", 5_000_000))] * 8, True),
    "empty objects, unwatched": (lambda _: [event(b"other", array(b"{}", 5_000_000))], True),
    "short texts in a number": (lambda _: [event(b"x", array(b'"ab"', 3_000_000))], True),
    "junk as the time": (lambda _: [event(b"t", array(b'{"a":1}', 490_000))] * 2, True),
    "the costliest that is read": (lambda _: [event(b"c", distinct_keys(1_390_000))], False),
    "NaN among texts": (lambda _: [event(b"c", array(b'"ab",NaN', 990_000))], False),
    "many small": (lambda _: [event(b"c", array(b'{"":{}}', 1_000))] * 1_200, False),
    "many of junk rows": (lambda _: [array(b"[]", 240_000)] * 8, True),
    "inherited text": (
        lambda _: [b'{"t": "%s", "rows": %s}' % (b"a" * MEGABYTE, array(b'{"x":1}', 9_999))],
        True,
    ),
    "Avro nulls": (lambda registry: [avro(registry, "null", 9_000_000)] * 100, True),
    "Avro empty records": (lambda registry: [avro(registry, avro_record("E"), 9_000_000)], True),
    "Avro texts": (lambda registry: [avro(registry, "string", 5_000_000, b"\4ab")], True),
    "Avro, many": (
        lambda registry: [avro(registry, avro_record("E", a="int"), 50_000, b"\2")] * 36,
        False,
    ),
    "Protobuf empty messages": (lambda registry: [protobuf(registry, b"\x12\0" * 7_500_000)], True),
    "Protobuf packed numbers": (
        lambda registry: [protobuf(registry, b"\x1a\x80\x80\x80\x07" + b"\x7f" * (7 << 21))],
        True,
    ),
    # Both features are arrays, so each message is a batch whose columns differ in length.
    "Protobuf, many": (lambda registry: [protobuf(registry, b"\x12\0" * 20_000)] * 50, True),
}


def main(megabytes, names):
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    for name in names or CASES:
        make, is_rejected = CASES[name]
        with Registry() as registry:
            keys = {"timestamp": "t", "numeric": ["x"], "categorical": ["c"]}
            decoder = Decoder(Input(registry={"url": registry.url}, **keys))
            decoder.decode([GOOD, event(b"c", b"[]")])  # Starts polars' threads.
            values = make(registry)
            cap = psutil.Process().memory_info().data + megabytes * MEGABYTE
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
            decoded = decoder.decode([*values, GOOD])
            resource.setrlimit(resource.RLIMIT_DATA, (hard, hard))
        rejected = {at for at, _ in decoded.rejected}
        assert rejected == (set(range(len(values))) if is_rejected else set()), name
        assert decoded.origin[-1] == len(values), name
        print(json.dumps([name, decoded.rejected[0][1] if rejected else None]), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
