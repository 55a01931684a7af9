"""A monitor's `kafka:` block, read: what goes to the clients, and what must never be shown."""

import os
import re
from collections.abc import Mapping

from streamdrift.config.variables import is_secret, resolve
from streamdrift.errors import ConfigError

# These would undo a fixed property under another name, or make two of our clients fence each other.
_DROPPED = ("group.id", "transactional.id", "request.required.acks", "auto.commit.enable")
_FILES = (
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
)
_TOKEN_SOURCES = {"sasl.oauthbearer.method", "enable.sasl.oauthbearer.unsecure.jwt"}


class KafkaBlock:
    def __init__(self, properties: Mapping[str, str]) -> None:
        given = resolve(properties, "kafka")
        _check(given)
        self.servers = _servers(given)
        self._group = given.get("group.id")
        self.passed = {key: value for key, value in given.items() if key not in _DROPPED}
        self._secrets = [value for key, value in given.items() if value and is_secret(key)]

    def group_of(self, monitor: str) -> str:
        return self._group or f"{monitor}.drift"

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[redacted]")
        return text


def _check(properties: Mapping[str, str]) -> None:
    """Refuse mistakes that librdkafka would explain badly, or by quoting a credential."""
    for key, value in properties.items():
        name, *rest = re.split(r"[=:\s]", key)
        if rest:
            raise ConfigError(f"Under `kafka:`, write {name} as `{name}: VALUE`.")
        is_file = key in _FILES and value != "probe"
        if is_file and not os.access(value, os.R_OK):
            raise ConfigError(f"kafka.{key} names no file that can be read. Check the path.")
    mechanism = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms")
    if mechanism is None and properties.get("security.protocol", "").lower().startswith("sasl"):
        raise ConfigError(
            "Add sasl.mechanism under `kafka:`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."
        )
    if mechanism == "OAUTHBEARER" and not properties.keys() & _TOKEN_SOURCES:
        raise ConfigError(
            "OAUTHBEARER needs a source of tokens. Under `kafka:`, set sasl.oauthbearer.method to "
            "oidc, with sasl.oauthbearer.token.endpoint.url, .client.id and .client.secret."
        )


def _servers(properties: Mapping[str, str]) -> str:
    servers = properties.get("bootstrap.servers") or properties.get("metadata.broker.list")
    if not servers:
        raise ConfigError(
            "The monitor names no Kafka broker. Add `bootstrap.servers: HOST:PORT` under `kafka:`."
        )
    if "@" in servers:
        raise ConfigError(
            "kafka.bootstrap.servers takes HOST:PORT only. "
            "Put credentials in sasl.username and sasl.password."
        )
    return servers
