"""From librdkafka's errors to messages that name the cause and the fix."""

from confluent_kafka import KafkaError

from streamdrift.errors import ConfigError, StreamdriftError

_ACLS = "docs/security.md lists the ACLs that each command needs."

# What is wrong with the set-up, by the name of the error. Trying again cures none of these.
_FIXES = {
    "_AUTHENTICATION": "Check sasl.mechanism and the credentials under `kafka:`.",
    "SASL_AUTHENTICATION_FAILED": "Check sasl.mechanism and the credentials under `kafka:`.",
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


def is_misconfiguration(error: KafkaError) -> bool:
    return error.name() in _FIXES


def failure(error: KafkaError, doing: str, detail: str) -> StreamdriftError:
    """Describe `error`, met while trying to do something. `detail` is its text, made safe."""
    message = f"Cannot {doing}: {detail.rstrip('. ')}."
    if is_misconfiguration(error):
        return ConfigError(f"{message} {_FIXES[error.name()]}")
    return StreamdriftError(f"{message} Check that the brokers are up and can be reached.")
