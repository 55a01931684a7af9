"""Labels that come after their predictions, on real flights."""

import pytest

import streamdrift
from tests.flights.sample import write_monitor


def test_late_labels_need_an_id(tmp_path):
    path = write_monitor(tmp_path / "flights.yaml", {"labels": {"topic": "arrivals"}})
    with pytest.raises(streamdrift.ConfigError, match=r"Name the rows' id under input\.id"):
        streamdrift.load(path)
