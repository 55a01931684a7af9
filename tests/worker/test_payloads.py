"""A worker on a topic of two models' requests and responses."""

import json

from tests import payloads
from tests.waiting import eventually
from tests.worker.fleet import assert_same, minutes


def exchanges(events, model):
    """Yield a request of five rows, and then its response."""
    rows = list(map(json.loads, events))
    for start in range(0, len(rows), 5):
        columns = {name: [row[name] for row in rows[start : start + 5]] for name in rows[0]}
        for body in (payloads.v2_by_column(columns), payloads.v2_response([[0.5, 0.5]] * 5)):
            yield json.dumps({"model": model} | body).encode()


def test_every_row_of_one_models_requests_is_used_and_all_else_is_accounted_for(fleet_of):
    fleet = fleet_of(2)
    source = {"timestamp": "time", "numeric": ["x0", "x1"], "categorical": ["c0"], "score": "score"}
    window = {"every": "60s", "grace": "0s", "idle": "1s"}
    fleet.use_defaults(source | {"where": {"model": "ours"}}, window, alerts={"no_data": False})
    fleet.send(list(exchanges(minutes(0, 3), "ours")))
    fleet.send(list(exchanges(minutes(0, 3, shift=3), "theirs")), 1)
    malformed = {"model": "ours", "inputs": [payloads.tensor("x0", [9], [1.5])]}
    fleet.send([json.dumps(malformed).encode()], 1)
    worker = fleet.start()

    fleet.expect_rows([200] * 3)
    eventually(lambda: fleet.messages("rejected"))
    worker.stop()
    results, _, counts = fleet.replay()
    # The other model's rows are skipped one by one, and each response as one record.
    assert (counts.used, counts.skipped, counts.rejected) == (600, 600 + 2 * 120, 1)
    assert fleet.accounting() == counts
    assert_same([each["features"] for each in fleet.results()], [r["features"] for r in results])
