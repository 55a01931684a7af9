"""Schemas from a Confluent Schema Registry, through confluent-kafka's client."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from streamdrift.config.base import resolve
from streamdrift.decoding import json_text
from streamdrift.decoding.errors import RegistryUnavailable, Unreadable
from streamdrift.errors import ConfigError

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema

Reader = Callable[[bytes], Any]

# Callers wait and try again, so the client itself fails fast.
_NUMBERS = {"timeout": 2.0, "max.retries": 0.0}
_NUMBER_KEYS = (*_NUMBERS, "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")
_SCHEMA_NOT_FOUND = 40403
# How long, in seconds, and for how many ids the registry's "no such schema" is taken on trust.
_UNKNOWN_FOR = 5
_MAX_UNKNOWN = 50_000


class Registry:
    """Gives a reader for each schema id. A message is read by the schema it was written with."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        settings = _settings(resolve(properties, "input.registry"))
        self._url = settings["url"]
        self._readers: dict[int, Reader] = {}
        self._unknown: dict[int, float] = {}
        with _needing("avro"):
            from confluent_kafka.schema_registry import SchemaRegistryClient

        try:
            self._client = SchemaRegistryClient(settings)
        except (ValueError, TypeError, OSError) as error:
            raise ConfigError(f"input.registry: {error}.") from None

    def reader(self, schema_id: int) -> Reader:
        """Return the function that reads a message's body. Raises RegistryUnavailable."""
        if schema_id in self._readers:
            return self._readers[schema_id]
        if time.monotonic() >= self._unknown.get(schema_id, 0):
            with self._asking():
                schema = self._fetch(schema_id)
            if schema is not None:
                self._readers[schema_id] = self._compile(schema_id, schema)
                return self._readers[schema_id]
            if len(self._unknown) >= _MAX_UNKNOWN:
                self._unknown.clear()
            self._unknown[schema_id] = time.monotonic() + _UNKNOWN_FOR
        return _refusing(f"the schema registry has no schema with the id {schema_id}")

    def _fetch(self, schema_id: int) -> "Schema | None":
        from confluent_kafka.schema_registry import SchemaRegistryError

        try:
            schema = self._client.get_schema(schema_id)
        except SchemaRegistryError as error:
            if error.error_code == _SCHEMA_NOT_FOUND:
                return None
            raise
        if (form := _format(schema)) is None:
            return schema
        self._client.clear_caches()  # type: ignore[no-untyped-call]  # They ignore the format.
        return self._client.get_schema(schema_id, fmt=form)

    def _compile(self, schema_id: int, schema: "Schema") -> Reader:
        kind = schema.schema_type or "AVRO"
        if kind == "JSON":
            return json_text.parse
        texts: dict[str, str] = {}
        with self._asking():
            self._collect(schema, f"schema-{schema_id}", texts)
        try:
            if kind == "PROTOBUF":
                with _needing("protobuf"):
                    from streamdrift.decoding.protobuf import ProtobufReader
                return ProtobufReader(texts)
            with _needing("avro"):
                from streamdrift.decoding.avro import compile_schema
            return compile_schema(texts)
        except Unreadable as error:
            return _refusing(f"the schema with the id {schema_id} cannot be used: {error}")

    def _collect(self, schema: "Schema", name: str, texts: dict[str, str]) -> None:
        """Gather the text of a schema by name, after that of each schema it refers to."""
        for each in schema.references or ():
            if each.name and each.subject and each.version and each.name not in texts:
                found = self._client.get_version(each.subject, each.version, True, _format(schema))
                self._collect(found.schema, each.name, texts)
        texts[name] = schema.schema_str or ""

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        # Whatever goes wrong between here and the registry, the records are not to blame.
        except Exception as error:  # noqa: BLE001
            status = getattr(error, "http_status_code", None)
            if status in (401, 403):
                cause = f"refuses access (HTTP {status}). Check the credentials in input.registry"
            elif status:
                cause = f"answers HTTP {status}. Check it, and input.registry.url"
            else:  # The error's own text may quote a header or a token.
                cause = f"gives no answer ({type(error).__name__}). Check input.registry.url"
            raise RegistryUnavailable(f"The schema registry at {self._url} {cause}.") from None


def _format(schema: "Schema") -> str | None:
    """Protobuf is asked for as a compiled descriptor, since its text would need protoc."""
    return "serialized" if schema.schema_type == "PROTOBUF" else None


def _settings(properties: dict[str, str]) -> dict[str, Any]:
    """Return the client's settings, with any password moved out of the URLs, which get logged."""
    settings: dict[str, Any] = _NUMBERS | properties
    try:
        for key in settings.keys() & _NUMBER_KEYS:
            settings[key] = float(settings[key])
    except ValueError:
        raise ConfigError(f"input.registry.{key} must be a number.") from None
    try:
        urls = [urlsplit(url.strip()) for url in properties["url"].split(",")]
        usable = all(url.scheme in ("http", "https") and url.hostname for url in urls)
        usable = usable and all(url.port != 0 and "@" not in url.path for url in urls)
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError("input.registry.url must look like http://localhost:8081.")
    if urls[0].username:
        login = f"{unquote(urls[0].username)}:{unquote(urls[0].password or '')}"
        settings.setdefault("basic.auth.user.info", login)
    bare = (url._replace(netloc=url.netloc.rpartition("@")[2]).geturl() for url in urls)
    return settings | {"url": ",".join(bare)}


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"Reading this topic needs the package {error.name}, which is not installed. "
            f"Run: pip install 'streamdrift[{extra}]'"
        ) from None


def _refusing(reason: str) -> Reader:
    def refuse(body: bytes) -> Any:
        raise Unreadable(reason)

    return refuse
