"""From librdkafka's errors to messages that name the cause and the fix."""

import re

from confluent_kafka import KafkaError

from streamdrift.errors import ConfigError, StreamdriftError

_ACLS = "docs/guides/security.md lists the ACLs that each command needs."
_CREDENTIALS = "Check security.protocol, sasl.mechanism and the credentials under `kafka:`."
_NOISE = re.compile(
    r"^\S+/bootstrap: |^Unable to produce message: |[.?: ]*( \(after \d+ms in state .*)?$"
)

# What is wrong with the set-up, by the name of the error. Trying again cures none of these.
_FIXES = {
    "_AUTHENTICATION": _CREDENTIALS,
    "SASL_AUTHENTICATION_FAILED": _CREDENTIALS,
    "_SSL": (
        "Check that the port speaks TLS, that ssl.ca.location holds the authority that signed the "
        "broker's certificate and, for mTLS, ssl.certificate.location and ssl.key.location."
    ),
    "TOPIC_AUTHORIZATION_FAILED": f"An ACL on the topic is missing: {_ACLS}",
    "GROUP_AUTHORIZATION_FAILED": f"An ACL on the consumer group is missing: {_ACLS}",
    "CLUSTER_AUTHORIZATION_FAILED": f"An ACL is missing: {_ACLS}",
    "UNKNOWN_TOPIC_OR_PART": "Check the topic's name, or create the topic.",
    "_UNKNOWN_TOPIC": "Check the topic's name, or create the topic.",
    "TOPIC_EXCEPTION": "A topic's name has up to 249 letters, digits, '.', '_' or '-'.",
    "MSG_SIZE_TOO_LARGE": (
        "Raise the topic's max.message.bytes, and message.max.bytes under `kafka:`."
    ),
}

# Under TLS 1.3 a refused certificate is a lost connection, whose cause shows only in its text.
_REFUSED_CERTIFICATE = re.compile("alert.*(certificate|unknown ca)")


def is_misconfiguration(error: KafkaError) -> bool:
    return _fix(error) is not None


def failure(error: KafkaError, doing: str, detail: str) -> StreamdriftError:
    """Describe `error`, met while trying to do something. `detail` is its text, made safe."""
    message = f"Cannot {doing}: {tidy(detail)}."
    if fix := _fix(error):
        return ConfigError(f"{message} {fix}")
    return StreamdriftError(f"{message} Check that the brokers are up and can be reached.")


def tidy(detail: str) -> str:
    """Leave out of librdkafka's text what only its developers need."""
    return _NOISE.sub("", detail)


def _fix(error: KafkaError) -> str | None:
    return _FIXES.get("_SSL" if _REFUSED_CERTIFICATE.search(error.str()) else error.name())
