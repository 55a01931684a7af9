"""Green means watched: bad data shows in the health check, the metrics and the alerts.

tests/worker/test_cluster.py has the causes that lie in the cluster, and
tests/engine/test_blindness.py those that take minutes to show.
"""

import json

import pytest

from tests.registry import Registry, flat_avro_schema
from tests.waiting import eventually
from tests.worker.fleet import firing, minutes


def without_score(events):
    return [json.dumps(json.loads(event) | {"score": None}).encode() for event in events]


@pytest.mark.parametrize(
    ("cause", "kind", "words", "first", "second"),
    [
        (
            "rejected",
            "data_quality",
            "320 of the last",
            minutes(2, 4),
            [b"junk"] * 320,
        ),
        ("thin", "no_data", "too thin to judge", minutes(2, 7, 1), []),
        (
            "outputs",
            "data_quality",
            "The model is not watched",
            without_score(minutes(2, 4)),
            without_score(minutes(2, 4, seed=1)),
        ),
    ],
    ids=["a partition of junk", "thin windows", "no score"],
)
def test_bad_data_shows_everywhere_until_good_data_returns(
    fleet_of, cause, kind, words, first, second
):
    fleet = fleet_of(2, alerts={"no_data": True, "silence": "3650d"})
    worker = fleet.start(http="127.0.0.1:0")
    fleet.spread(minutes(0, 2, 400), 2)
    fleet.expect_rows([400, 400])
    assert worker.blind() == {}

    fleet.send(first, 0)
    fleet.send(second, 1)
    assert words in eventually(lambda: worker.is_blind(cause))
    ((state, summary),) = eventually(lambda: fleet.told(kind))
    assert state == "firing" and words in summary

    fleet.spread(minutes(7, 12, 400), 2)
    eventually(lambda: not worker.blind() and not firing(fleet.alerts()))


def test_a_registry_outage_fails_the_health_check(fleet_of):
    rows = [json.loads(event) for event in minutes(0, 2)]
    with Registry() as registry:
        fleet = fleet_of(input={"registry": {"url": registry.url}})
        fleet.send(list(map(registry.avro(flat_avro_schema(rows[0])), rows)))
        registry.status = 503
        worker = fleet.start(http="127.0.0.1:0")
        assert "registry" in eventually(lambda: worker.is_blind("registry")).lower()
        registry.status = None
        fleet.expect_rows([200, 200])
        assert worker.blind() == {}
