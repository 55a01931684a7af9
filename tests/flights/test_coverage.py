"""Every option, keyword and setting must be used by a test in this folder.

This reads the tests' source, so that it holds whichever of them are selected.
"""

import ast
import inspect
from operator import attrgetter
from pathlib import Path

import click
import pytest
from pydantic import BaseModel

import streamdrift
from streamdrift.cli import cli
from streamdrift.config import Monitor

HERE = Path(__file__)
# The demo makes its own data.
SOURCES = [*set(HERE.parent.glob("*.py")) - {HERE}, HERE.parents[1] / "demo" / "test_demo.py"]
NODES = [node for path in SOURCES for node in ast.walk(ast.parse(path.read_text("utf-8")))]
CALLS = [node for node in NODES if isinstance(node, ast.Call)]

# These belong to a running worker, and tests/worker has them.
WORKER_COMMANDS = {"run", "skip-gap", "status", "accept", "mute", "unmute"}
WORKER_API = {"App", "StatusReport", "status", "accept", "undo_accept", "mute", "unmute"}
WORKER_KEYS = {
    "topics",
    "input.start",
    "window.idle",
    "window.horizon",
    "alerts.no_data",
    "alerts.silence",
}


def is_constant(node):
    return isinstance(node, ast.Constant)


def texts(nodes):
    return [node.value for node in nodes if is_constant(node)]


def words(node):
    """Return the literal arguments of a call, also those that it unpacks, or a list's items."""
    inner = (each for item in getattr(node, "args", [node]) for each in ast.walk(item))
    return texts(sorted(filter(is_constant, inner), key=attrgetter("lineno", "col_offset")))


def name_of(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def public_callables():
    for name in sorted(set(streamdrift.__all__) - WORKER_API):
        exported = getattr(streamdrift, name)
        if inspect.isfunction(exported) or exported is streamdrift.Fault:
            yield exported
        else:
            members = vars(exported).items()
            yield from (each for key, each in members if inspect.isfunction(each) and key[0] != "_")


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        if prefix + name in WORKER_KEYS:
            continue
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{name}.")
        else:
            yield prefix + name


@pytest.mark.parametrize("name", sorted(set(cli.list_commands(None)) - WORKER_COMMANDS))
def test_every_option_of_a_command_is_used(name):
    lines = [words(node) for node in NODES if isinstance(node, ast.Call | ast.List)]
    used = {word for line in lines if line[:1] == [name] for word in line}
    options = [each for each in cli.get_command(None, name).params if type(each) is click.Option]
    assert [each.opts for each in options if used.isdisjoint(each.opts + each.secondary_opts)] == []


@pytest.mark.parametrize("function", list(public_callables()), ids=lambda each: each.__name__)
def test_every_keyword_of_the_api_is_used(function):
    found = [each for each in CALLS if name_of(each) == function.__name__]
    used = {keyword.arg for call in found for keyword in call.keywords}
    assert found
    assert inspect.signature(function).parameters.keys() - used - {"self"} == set()


def test_every_key_of_the_monitor_file_is_used():
    used = {key for node in NODES if isinstance(node, ast.Dict) for key in texts(node.keys)}
    assert set(keys_of(Monitor)) - used == set()
