"""Paths that spell out a V2 tensor, such as `inputs[0].data[3]`, and so would see only one row.

They are read as that item of every row. `data[3]` under `rows: inputs` is such a path too.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from streamdrift.config.input import Input
from streamdrift.decoding.payloads import Columns, Payload
from streamdrift.decoding.tensors import items_of, shaped_rows

_PATH = re.compile(r"((?:.+\.)?(?:in|out)puts)\[(\d{1,9})\]\.data\[(\d{1,9})\]")
_DESCRIPTION = ("name", "shape", "datatype", "parameters")


class TensorPaths:
    def __init__(self, input: Input) -> None:
        self._rows = input.rows
        # For each array of tensors and a position in it, the paths with the items that they name.
        self._items: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for path in input.paths:
            if match := _PATH.fullmatch(f"{input.rows}[0].{path}" if input.rows else path):
                self._items[match[1], int(match[2])][path] = int(match[3])

    def __bool__(self) -> bool:
        return bool(self._items)

    def read(self, payloads: Iterable[Payload]) -> Columns:
        """Return the column of each path that the payloads have. Raises Unreadable."""
        arrays = {payload.path: payload.content for payload in payloads if payload.has_tensors}
        columns: Columns = {}
        for (path, at), items in self._items.items():
            tensors = arrays.get(path, ())
            # Under `input.rows`, several tensors are a row each, as any array's objects are.
            if at >= len(tensors) or (self._rows and len(tensors) > 1):
                continue
            tensor = tensors[at]
            rows = shaped_rows(tensor["name"], tensor.get("shape"), tensor.get("data"))
            found = items_of(rows, items)
            if len(found) < len(items):  # The paths reach past the first row, so all is one row.
                found = items_of([tensor["data"]], items)
            if self._rows and found:
                size = len(next(iter(found.values())))
                found |= {key: [tensor.get(key)] * size for key in _DESCRIPTION}
            columns |= found
        return columns
