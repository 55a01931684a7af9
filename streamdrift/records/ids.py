"""Ids that derive from the data, so that work done twice is named alike."""

from hashlib import blake2b

from streamdrift.records.events import to_json


def derive_id(*parts: object) -> str:
    return blake2b(to_json(parts), digest_size=12).hexdigest()
