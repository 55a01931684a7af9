import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the command line does.

pytest_plugins = ["tests.kafka_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def datasets():
    """The folder of real data sets, which the project does not ship."""
    folder = os.environ.get("STREAMDRIFT_DATASETS")
    if not folder:
        pytest.skip("STREAMDRIFT_DATASETS does not name the folder of real data sets")
    return Path(folder)
