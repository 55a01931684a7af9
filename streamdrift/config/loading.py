"""From a monitor file to a `Monitor`, or to one message that says what is wrong with it."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from streamdrift.config.monitor import Monitor
from streamdrift.config.variables import expand
from streamdrift.errors import ConfigError

MAX_FILE_BYTES = 1 << 20

# Blocks of client properties, whose variables are read only when a client is made.
_READ_LATER = {"kafka", "registry"}


class _Loader(yaml.BaseLoader):
    """Reads every scalar as text (a feature may be called `no` or `007`). Refuses repeated keys."""

    def construct_scalar(self, node: Any) -> Any:
        empty = node.style is None and node.value in ("", "~", "null")
        return None if empty else node.value

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Aliases are refused. Nested ones grow exponentially, and an unquoted password that starts
        # with `*` would be taken for one.
        if self.check_event(yaml.AliasEvent):
            mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
            raise yaml.MarkedYAMLError(None, None, "quote a value that starts with *", mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_monitor(path: str | Path) -> Monitor:
    """Read a monitor file. Its `reference` is taken relative to the file."""
    path = Path(path)
    monitor = parse_monitor(read_document(path), source=str(path))
    return monitor.model_copy(update={"reference": path.parent / monitor.reference_path})


def read_document(path: Path) -> object:
    """Return a monitor file's YAML, unchecked."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the monitor file {path}: {error.strerror}. "
            "`streamdrift init DATA` writes one."
        ) from None
    if len(text) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over 1 MiB, too large for a monitor file. Is it the data?")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # The exception's own text quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces." if "\\t" in str(error.problem) else ""
        raise ConfigError(
            f"{path}, line {line}, is not valid YAML: {error.problem}.{hint}"
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path} is not YAML text. Save it as UTF-8.") from None


def parse_monitor(document: object, source: str = "The monitor") -> Monitor:
    """Validate settings that have the shape of a monitor file."""
    if not isinstance(document, dict):
        raise ConfigError(f"{source} must hold the keys name, input and window, as YAML.")
    try:
        return Monitor.model_validate(_expand(document, source, depth=0))
    except ValidationError as error:
        problems = dict.fromkeys(map(_describe, error.errors()))
        raise ConfigError(f"{source}: {' '.join(problems)}") from None


def _expand(node: Any, source: str, depth: int) -> Any:
    if isinstance(node, str):
        return expand(node, source)
    if depth > 4:  # No setting is this deep, so validation will refuse it.
        return node
    if isinstance(node, list):
        return [_expand(item, source, depth + 1) for item in node]
    if isinstance(node, dict):
        return {
            key: value if key in _READ_LATER else _expand(value, source, depth + 1)
            for key, value in node.items()
        }
    return node


def _describe(problem: ErrorDetails) -> str:
    where = ".".join(map(str, problem["loc"]))
    what = {
        "missing": "this key is required",
        "tuple_type": "write a list, such as [a, b]",
        "model_type": "write a block of indented keys",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    sentence = f"{where}: {what}" if where else what
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."
