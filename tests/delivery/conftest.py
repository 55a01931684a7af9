import pytest

from tests.kafka.monitors import monitor_on, write_monitor


@pytest.fixture
def monitor(kafka):
    return monitor_on(kafka, kafka.create_topic(), properties={"session.timeout.ms": "3000"})


@pytest.fixture
def monitor_file(monitor, tmp_path):
    return write_monitor(monitor, tmp_path)
