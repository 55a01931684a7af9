import pytest

import streamdrift
from tests import loans


@pytest.fixture(scope="session")
def monitor(tmp_path_factory):
    return streamdrift.load(loans.write_project(tmp_path_factory.mktemp("loans")) / "monitor.yaml")


@pytest.fixture(scope="session")
def backtest(monitor):
    return monitor.backtest(loans.analysis())
