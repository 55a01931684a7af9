"""Schema ids before the value and in headers, and framings that are only named."""

import json
from uuid import UUID

import pytest
from confluent_kafka import Message, Producer

from streamdrift.config import parse_monitor
from streamdrift.decoding import Decoder, RegistryUnavailable
from streamdrift.kafka import columns
from streamdrift.kafka.embedded import embedded_broker
from streamdrift.kafka.reading import sample_topic
from streamdrift.replay import RowSource, read_reference_rows
from tests.batches import decode
from tests.decoding.test_registry import READ, ROW, loans, writers
from tests.registry import flat_avro_schema, flat_message_type, framed


def values_of(*records):
    messages = [Message(value=value, headers=headers) for value, headers in records]
    return columns.values(messages, schema_ids=True)


def reason(value, input):
    decoded = Decoder(input).decode([value, json.dumps(ROW).encode()])
    ((at, why),) = decoded.rejected
    assert at == 0 and len(decoded.batch) == 1
    return why


def test_ids_in_headers_and_before_values_are_read_side_by_side(registry):
    prefixed = [(write(ROW), [("trace", b"1")]) for write in writers(registry, ROW)]
    registry.in_headers = True
    records = [write(ROW) for write in writers(registry, ROW)]
    assert [headers[0][0] for _, headers in records] == ["__value_schema_id"] * 3
    values = values_of(*records, *prefixed, (None, records[0][1]))
    assert decode(values, loans(registry.url)) == [READ] * 6


def test_init_and_fit_read_a_topic_with_ids_in_headers(registry):
    registry.in_headers = True
    with embedded_broker() as address:
        kafka = {"bootstrap.servers": address}
        producer = Producer(kafka)
        for value, headers in (write(ROW) for write in writers(registry, ROW)):
            producer.produce("loans", value, headers=headers, partition=0)
        producer.produce("loans", json.dumps(ROW), headers=[(b"\xff", b"")], partition=0)
        assert not producer.flush(30)
        input = loans(registry.url).model_dump() | {"topic": "loans"}
        document = {"name": "m", "kafka": kafka, "input": input, "window": {"every": "1m"}}
        rows, reasons, _ = read_reference_rows(RowSource(parse_monitor(document), None))
        sample = sample_topic(kafka, "loans", 10, schema_ids=True)
    assert decode([value for value, _ in sample], loans(registry.url)) == [READ] * 4
    assert (rows.numeric.tolist(), reasons) == ([[40.5] * 4], [])


def test_apicurios_content_id_is_read_and_its_global_id_is_named(registry):
    input, body = loans(registry.url), registry.avro(flat_avro_schema(ROW))(ROW)[5:]
    by_content, by_global = (
        [(f"apicurio.value.{kind}Id", (1).to_bytes(8))] for kind in ("content", "global")
    )
    readable = values_of((body, by_content), (json.dumps(ROW).encode(), by_global))
    assert decode(readable, input) == [READ] * 2
    assert "Apicurio" in reason(*values_of((body, by_global)), input)


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"\0" + (7).to_bytes(8), "Apicurio"),
        (b"\3\0" + UUID(int=2**127).bytes, "Glue"),
        (b"\3\5" + UUID(int=2**127).bytes, "Glue"),
    ],
)
def test_other_framings_are_named_with_or_without_a_registry(registry, start, name):
    for input in (loans(registry.url), loans(registry.url).model_copy(update={"registry": {}})):
        assert name in reason(start + b"\x02\xff", input)
    assert registry.requests == 0


def test_an_id_that_no_registry_can_have_is_rejected_without_asking(registry):
    assert "too large" in reason(bytes.fromhex("0090010203"), loans(registry.url))
    assert registry.requests == 0


@pytest.mark.parametrize("knows_guids", [True, False])
def test_an_unknown_guid_is_rejected_unless_the_registry_is_away(registry, knows_guids):
    registry.knows_guids, value = knows_guids, b"\1" + b"\x99" * 20
    assert "no schema with the id 99999999-" in reason(value, loans(registry.url))
    registry.status = 404
    with pytest.raises(RegistryUnavailable):
        Decoder(loans(registry.url)).decode([value])


def test_a_missing_or_circular_reference_is_no_outage(registry):
    input = loans(registry.url)
    assert "version 1 of 'Gone'" in reason(framed(registry, ["Gone"], ["Gone"]), input)
    loop = {"name": "Loop", "subject": "Loop", "version": 1}
    registry.register("Loop", {"schema": '["Loop"]', "references": [loop]})
    assert "cannot be used" in reason(framed(registry, ["Loop"], ["Loop"]), input)


def test_a_protobuf_type_index_of_over_64_bits_is_rejected(registry):
    prefix = registry.protobuf(flat_message_type(ROW))(ROW)[:5]
    assert "not valid Protobuf" in reason(
        prefix + b"\2" + b"\xff" * 12 + b"\1", loans(registry.url)
    )
