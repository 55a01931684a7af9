from contextlib import ExitStack

import pytest

from tests.worker.fleet import Fleet


@pytest.fixture
def fleet_of(kafka, tmp_path):
    """Makes a `Fleet` on the shared broker."""
    with ExitStack() as fleets:
        yield lambda *a, **k: fleets.enter_context(Fleet(kafka, tmp_path, *a, **k))
