"""Fixtures for tests on Apache Kafka. A test that uses one is marked `kafka`."""

import os

import pytest

from tests.broker import Broker, Kafka, missing_tools


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"kafka", "java"} & set(item.fixturenames):
            item.add_marker(pytest.mark.kafka)


@pytest.fixture(scope="session")
def java():
    """For tests that start a `Broker` of their own, to restart or to secure it."""
    if missing := missing_tools():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"Apache Kafka needs Java 17 or later and Maven. Not found: {', '.join(missing)}")


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    """The broker that tests share: the one at STREAMDRIFT_TEST_KAFKA, or else a new one."""
    if address := os.environ.get("STREAMDRIFT_TEST_KAFKA"):
        yield Kafka(address)
        return
    request.getfixturevalue("java")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
