"""JSON files as runs of messages: one on each line, or in one array, or pretty-printed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, count, islice
from pathlib import Path
from typing import IO

from streamdrift.decoding import json_text
from streamdrift.decoding.errors import Unreadable
from streamdrift.errors import InputError
from streamdrift.files.sources import BLOCK, check_line_length, open_text, read_block

_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")
_RUN = 1 << 20


@dataclass(frozen=True, slots=True)
class Messages:
    values: list[bytes]
    source: str
    lines: list[int]

    def locate(self, record: int) -> str:
        return f"{self.source}, line {self.lines[record]}"


def json_messages(path: Path) -> Iterator[Messages]:
    with open_text(path) as file:
        start = file.read(1 << 16)
    with open_text(path) as file:
        yield from (_by_line if _is_json_lines(start) else _by_value)(file, path)


def _is_json_lines(start: str) -> bool:
    lines = list(islice(filter(None, map(str.strip, start.split("\n"))), 20))
    if not lines or lines[0] == "[" or (len(lines) == 1 and lines[0].startswith("[")):
        return False
    # Among JSON Lines some may be broken, while no line of a larger value stands on its own.
    return (
        len(lines) == 1
        or _stands_alone(lines[0])
        or sum(map(_stands_alone, lines)) > 1
        and not any(line == "{" or line.endswith("[") for line in lines[:2])
    )


def _stands_alone(line: str) -> bool:
    try:
        return isinstance(json_text.parse(_encode(line)), dict | list)
    except Unreadable:
        return False


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _by_line(file: IO[str], path: Path) -> Iterator[Messages]:
    line = 1
    while block := read_block(file, _RUN):
        check_line_length(block, path, line)
        texts = list(map(bytes.strip, _encode(block).split(b"\n")))
        yield Messages(list(filter(None, texts)), str(path), list(compress(count(line), texts)))
        line += len(texts) - 1


def _by_value(file: IO[str], path: Path) -> Iterator[Messages]:
    """Cut out the objects of a top-level array, or objects that follow one another."""
    find_end = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode
    text, line, more = "", 1, "unread"
    while more:
        more = file.read(BLOCK)
        text += more
        values, lines = [], []
        at = 0
        while (start := _BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", at, start)
            at = start
            try:
                at = find_end(text, start)[1]
            except json.JSONDecodeError as error:
                if more and len(text) - start <= json_text.MAX_MESSAGE_BYTES:
                    break  # The value may go on in the next block.
                line += text.count("\n", start, error.pos)
                limit = f", or holds a value over {json_text.MAX_MESSAGE_BYTES >> 20} MiB" * bool(
                    more
                )
                raise InputError(
                    f"{path}, line {line}, is not valid JSON ({error.msg}){limit}. "
                    "Correct it, or write one JSON object on each line."
                ) from None
            except RecursionError:
                raise InputError(
                    f"{path}, line {line}, is nested over {json_text.MAX_NESTING} levels deep, "
                    "the limit."
                ) from None
            values.append(_encode(text[start:at]))
            lines.append(line)
            line += text.count("\n", start, at)
        line += text.count("\n", at, start)
        text = text[start:]
        if values:
            yield Messages(values, str(path), lines)
