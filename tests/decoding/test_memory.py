"""Junk is rejected, or read, within the memory that the docs allow a worker."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.decoding.junk import CASES

# The docs allow 512 MB. A worker needs 142 of them, and this leaves 70 for the records themselves.
ROOM = 300


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux caps mapped memory by RLIMIT_DATA")
def test_junk_is_decoded_under_a_cap_on_memory():
    command = [sys.executable, "-m", "tests.decoding.junk", str(ROOM)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    reasons = dict(map(json.loads, done.stdout.splitlines()))
    assert reasons.keys() == CASES.keys()
    # A reader that ran out of memory might call the message invalid, and must name the limit.
    assert "columns differ in length" in reasons.pop("Protobuf, many")
    binary = [why for name, why in reasons.items() if why and name.startswith(("Avro", "Proto"))]
    assert len(binary) == 5 and all("the limit" in why for why in binary)
    assert "2,000,000 values" in reasons["empty arrays in a category"]
