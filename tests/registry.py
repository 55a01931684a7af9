"""A local server with the parts of Schema Registry's REST API that producers and consumers use."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


class Registry:
    """Use as a context manager. Set `status` to make it fail, and `login` to demand a password."""

    def __init__(self):
        self.schemas, self.subjects = [], {}
        self.status = self.login = None
        self.requests = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def avro(self, schema):
        """Return a function from a row to a message, by confluent-kafka's own serializer."""
        return self._bound(AvroSerializer, schema_str=_text(schema))

    def json(self, schema):
        return self._bound(JSONSerializer, schema_str=_text(schema))

    def protobuf(self, message_type):
        serialize = self._bound(ProtobufSerializer, msg_type=message_type)
        return lambda row: serialize(message_type(**row))

    def _bound(self, kind, **schema):
        client = SchemaRegistryClient({"url": self.url})
        conf = {"subject.name.strategy.type": "TOPIC"}
        serializer = kind(schema_registry_client=client, conf=conf, **schema)
        context = SerializationContext("events", MessageField.VALUE)
        return lambda row: serializer(row, context)

    def register(self, subject, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        versions = self.subjects.setdefault(subject, [])
        if (number := self.schemas.index(schema) + 1) not in versions:
            versions.append(number)
        return {"subject": subject, "id": number, "version": versions.index(number) + 1} | schema

    def answer(self, path, query, body):
        if found := re.fullmatch(r"/subjects/([^/]+)(/versions)?", path):
            return 200, self.register(unquote(found[1]), body)
        if found := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            subject = unquote(found[1])
            schema = self.schemas[self.subjects[subject][int(found[2]) - 1] - 1]
            return 200, _formatted(self.register(subject, schema), query)
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if 0 < int(found[1]) <= len(self.schemas):
                return 200, _formatted(self.schemas[int(found[1]) - 1], query)
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


def _text(schema):
    return json.dumps(schema) if isinstance(schema, dict) else schema


def _formatted(schema, query):
    if schema.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]:
        return schema | {"schema": 'syntax = "proto3"; // A real registry gives the source here.'}
    # The API leaves the type out for Avro.
    return {key: value for key, value in schema.items() if value != "AVRO"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server.registry, urlsplit(self.path)
        registry.requests += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        status = registry.status or (registry.login not in (None, login.decode()) and 401)
        if status:
            answer = {"error_code": status, "message": "Not now"}
        else:
            status, answer = registry.answer(url.path, parse_qs(url.query), body)
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


def flat_avro_schema(row):
    """Return the schema of rows like this one, in which any field may be null."""
    names = {float: "double", int: "long", str: "string", bool: "boolean"}
    fields = [{"name": key, "type": ["null", names[type(value)]]} for key, value in row.items()]
    return {"type": "record", "name": "Row", "fields": fields}


def flat_message_type(row):
    """Return the proto3 class of rows like this one."""
    types = {float: "DOUBLE", int: "INT64", str: "STRING", bool: "BOOL"}
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto3")
    message = file.message_type.add(name="Row")
    for number, (key, value) in enumerate(row.items(), 1):
        message.field.add(name=key, number=number, type=f"TYPE_{types[type(value)]}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))
