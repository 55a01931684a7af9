"""The published JSON Schemas. `python -m tests.schemas` brings them up to date."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

from streamdrift.records.events import Alert, PerformanceResult, Result, json_schema

FOLDER = Path(__file__).parents[1] / "docs" / "schemas"
FILES = {Result: "result", PerformanceResult: "performance", Alert: "alert"}


def path(kind):
    return FOLDER / f"{FILES[kind]}.json"


def current(kind):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **json_schema(kind)}
    return f"{json.dumps(schema, indent=2, ensure_ascii=False)}\n"


def validate(kind, data):
    """Hold a message to the published schema, which must also know each of its fields."""
    schema = json.loads(path(kind).read_bytes())
    for definition in (schema, *schema["$defs"].values()):
        definition["additionalProperties"] = False
    Draft202012Validator(schema).validate(json.loads(data))


if __name__ == "__main__":
    for record in FILES:
        path(record).write_text(current(record), encoding="utf-8")
