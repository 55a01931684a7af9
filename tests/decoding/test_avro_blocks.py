"""Flat Avro records are read as one block, and must give what each would give alone."""

import json
import random
from io import BytesIO

import fastavro
import pytest

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.decoding.avro import AvroReader
from streamdrift.decoding.connect import ConnectTypes
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.limits import ValueBudget

TEXTS = ["", "north", "Zürich", "long " * 40]
FIELDS = {
    "t": ({"type": "long", "logicalType": "timestamp-millis"}, [0, 1_800_000_000_000, 2**62]),
    "id": ("long", [-(2**63), -1, 0, 300, 2**63 - 1]),
    "count": (["int", "null"], [None, -5, 2**31 - 1]),
    "age": (["null", "double"], [None, 0.0, 40.5, float("inf")]),
    "weight": ("float", [0.1, -3.0]),
    "new": (["null", "boolean"], [None, True, False]),
    "region": ("string", TEXTS),
    "note": (["null", "string"], [None, *TEXTS]),
    "raw": ("bytes", [b"", b"\xff\0"]),
    "kind": (["null", {"type": "enum", "name": "Kind", "symbols": ["a", "b"]}], [None, "a", "b"]),
}
SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [{"name": name, "type": kind} for name, (kind, _) in FIELDS.items()],
}


def bodies(count, damaged, seed):
    """Yield random records, of which some have a byte changed, added or removed, or are cut."""
    rng, schema = random.Random(seed), fastavro.parse_schema(SCHEMA)
    for _ in range(count):
        row = {name: rng.choice(values) for name, (_, values) in FIELDS.items()}
        fastavro.schemaless_writer(written := BytesIO(), schema, row)
        body = bytearray(written.getvalue())
        if rng.random() < damaged:
            at = rng.randrange(len(body))
            body[at : at + rng.choice([0, 1, 1, 1, 500])] = rng.randbytes(rng.choice([0, 1, 1]))
        yield bytes(body)


@pytest.mark.parametrize("damaged", [0, 0.5, 1])
@pytest.mark.parametrize("names", [[*FIELDS, "absent"], ["region"], ["kind", "id"]])
def test_a_block_gives_each_message_what_fastavro_does_or_leaves_it_out(damaged, names):
    reader = AvroReader({"row": json.dumps(SCHEMA)}, ConnectTypes(None), ValueBudget())
    messages = list(bodies(2_000, damaged, seed=len(names)))
    columns = reader.columns(messages, names)
    for at, body in enumerate(messages):
        found = [columns[name][at] for name in names]
        try:
            alone = list(map(reader(body).get, names))
        except Unreadable:
            alone = [None] * len(names)
        assert repr(found) == repr(alone) or (damaged and found == [None] * len(names)), body


def test_broken_messages_in_a_block_cost_no_other(registry):
    registry.register("rows", {"schema": json.dumps(SCHEMA)})
    source = Input(registry={"url": registry.url}, numeric=["id"], categorical=["region"])
    values = [b"\0\0\0\0\1" + body for body in (*bodies(1, 0, 0), *bodies(300, 0.3, 1))]
    decoder = Decoder(source)
    together, alone = decoder.decode(values), [decoder.decode([value]) for value in values]
    assert together.rejected == [(at, why) for at, it in enumerate(alone) for _, why in it.rejected]
    assert 30 < len(together.rejected) < 100
    assert list(together.batch.categorical[0]) == [
        text for it in alone for text in it.batch.categorical[0]
    ]
    assert together.batch.numeric[0].tolist() == [x for it in alone for x in it.batch.numeric[0]]
