"""From messages to columns: parse, unwrap to rows, pick fields by path, apply the value rules."""

from streamdrift.decoding.decoder import Decoder
from streamdrift.decoding.errors import RegistryUnavailable

__all__ = ["Decoder", "RegistryUnavailable"]
