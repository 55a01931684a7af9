"""Turns Kafka messages into batches of typed columns.

`Decoder` parses each message, finds the rows inside it, extracts the monitor's fields by path and
applies the *value rules*. Those say which number, category or time a raw value stands for (see
docs/reference/values.md), and are the same for messages, files and data frames.
"""

from streamdrift.decoding.decoder import Decoder
from streamdrift.decoding.errors import RegistryUnavailable

__all__ = ["Decoder", "RegistryUnavailable"]
