"""Holds the payloads that the tests write to real servers: MLServer for V2, and MLflow.

Each server is started on loopback with a small model. It must accept each request and answer as
the tests' response does, and streamdrift must read the model's own scores from the exchange.

    python -m benchmarks.model_servers
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from benchmarks import environments
from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from tests import payloads
from tests.broker import free_port

COLUMNS = {"age": [40.5, 31.0, 22.0], "debt": [1.5, 0.25, 3.5]}
WITH_TEXT = COLUMNS | {"city": ["Oslo", "Rome", "Oslo"]}
MLSERVER = ("v2 by column", "v2 by column [n, 1]", "v2 flat", "v2 nested", "v2 dotted")
MLFLOW = ("mlflow split", "mlflow records", "v1 objects", "v1 by column", "v1 arrays", "v1 tensor")
STARTUP_SECONDS = 300


def post(url, body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)


@contextmanager
def serving(ready, folder, *command):
    """Run a server of the peers' environment until the block ends."""
    tools = environments.python("servers").parent
    variables = environments.variables()
    variables["PATH"] = f"{tools}:{variables['PATH']}"
    server = subprocess.Popen(
        [tools / command[0], *map(str, command[1:])],
        cwd=folder,
        env=variables,
        stdout=sys.stderr,
        start_new_session=True,
    )
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), build_opener(ProxyHandler({})).open(ready, timeout=5):
                break
            time.sleep(1)
        else:
            sys.exit(f"{command[0]} did not start.")
        yield
    finally:
        with suppress(ProcessLookupError):  # MLflow starts a child, which must stop too.
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def check(kind, url, probabilities, extra):
    pattern, write = payloads.REQUESTS[kind]
    columns = WITH_TEXT if kind in payloads.NAMED else COLUMNS
    request = write(columns) | extra
    response = post(url, request)
    # MLflow answers every request with `predictions`.
    name, expected = payloads.response(kind if kind in MLSERVER else "mlflow", probabilities)
    assert response | {"id": None} == expected | {"id": None}, response

    names = [pattern.format(at=at, name=column) for at, column in enumerate(columns)]
    input = Input(numeric=names[:2], categorical=names[2:], score=f"{name}[1]")
    events = [request, response, {"request": request, "response": response}]
    decoded = Decoder(input).decode([json.dumps(event).encode() for event in events])
    assert (decoded.skipped, decoded.rejected) == ([1], [])
    assert decoded.batch.numeric.tolist() == [values * 2 for values in COLUMNS.values()]
    assert np.array_equal(decoded.batch.score[3:], np.array(probabilities)[:, 1])
    print(f"{kind}: accepted, answered as in the tests, and read")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), json.dumps(payloads.rows(COLUMNS))
        printed = environments.run("servers", "benchmarks.model_servers_peer", folder, rows)
        probabilities = json.loads(printed.splitlines()[-1])

        port = free_port()
        settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
        settings |= {"metrics_endpoint": None, "parallel_workers": 0, "debug": False}
        (folder / "settings.json").write_text(json.dumps(settings))
        url = f"http://127.0.0.1:{port}/v2/models/model"
        with serving(f"{url}/ready", folder, "mlserver", "start", folder):
            for kind in MLSERVER:
                check(kind, f"{url}/infer", probabilities, {"outputs": [{"name": "predict_proba"}]})

        port = free_port()
        url = f"http://127.0.0.1:{port}"
        options = ("-m", "mlflow", "--env-manager", "local", "-h", "127.0.0.1", "-p", port)
        with serving(f"{url}/ping", folder, "mlflow", "models", "serve", *options):
            for kind in MLFLOW:
                check(kind, f"{url}/invocations", probabilities, {})


if __name__ == "__main__":
    main()
