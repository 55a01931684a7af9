"""Environment variables in a monitor file, written `${VAR}`, which keep secrets out of it."""

import os
import re
from collections.abc import Mapping
from typing import Any

from streamdrift.errors import ConfigError

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")
_SECRET = re.compile(r"pass(word|phrase)|secret|token|key\.pem|jaas|oauthbearer\.config|user\.info")


def expand(text: str, where: str) -> str:
    """Replace each `${VAR}` or `${VAR:-default}` from the environment. `$${` gives `${`."""

    def value(match: re.Match[str]) -> str:
        if match[1] is None:
            return "${"
        found = os.environ.get(match[1], match[2])
        if found is None:
            raise ConfigError(
                f"{where} reads the environment variable {match[1]}, which is not set. "
                f"Set it, or give a default: ${{{match[1]}:-value}}."
            )
        return found

    return _VARIABLE.sub(value, text)


def escape(value: Any) -> Any:
    """Keep each `${` in a text, or in a list of them, from being read as a variable."""
    if isinstance(value, list | tuple):
        return list(map(escape, value))
    return value.replace("${", "$${") if isinstance(value, str) else value


def escape_block(block: Mapping[str, Any]) -> dict[str, Any]:
    escaped = {key: escape(value) for key, value in block.items()}
    for key in ("where", "score"):
        if isinstance(mapping := block.get(key), Mapping):
            escaped[key] = {name: escape(value) for name, value in mapping.items()}
    return escaped


def resolve(properties: Mapping[str, str], section: str) -> dict[str, str]:
    """Return a client's properties with their variables read. The result holds credentials."""
    return {key: expand(value, f"{section}.{key}") for key, value in properties.items()}


def is_secret(key: str) -> bool:
    """Tell whether a client property holds a credential."""
    return bool(_SECRET.search(key))
