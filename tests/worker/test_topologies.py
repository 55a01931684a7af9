import os
import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from streamdrift.errors import ConfigError
from streamdrift.worker import App
from tests.broker import free_port, unique
from tests.waiting import eventually
from tests.worker.fleet import Worker

TOPOLOGIES = Path(__file__).parents[2] / "topologies"
FAUST = Path(sys.executable).with_name("faust")


@pytest.fixture(scope="module")
def launch(kafka, tmp_path_factory):
    """Starts a command in a copy of the examples, whose sample is being sent."""
    folder, suffix, started = tmp_path_factory.mktemp("examples"), unique(""), []
    copy = shutil.copytree(TOPOLOGIES, folder / "topologies")
    for path in copy.glob("*.yaml"):  # The broker is shared, so the names must be this run's own.
        text = path.read_text().replace(f"name: {path.stem}", f"name: {path.stem}{suffix}")
        text = text.replace("topic: deliveries", f"topic: deliveries{suffix}")
        path.write_text(text.replace("loans.features", f"features{suffix}"))

    def launch(*command):
        environment = os.environ | {"KAFKA_BOOTSTRAP": kafka.address}
        started.append(Worker(command, folder / unique("log"), cwd=folder, env=environment))
        return started[-1]

    try:
        prints(launch(sys.executable, "-m", "topologies.sample"), "Sending.")
        yield launch
    finally:
        for process in started:
            process.kill()


def prints(process, text, times=1):
    eventually(lambda: process.check() and process.log.read_text().count(text) >= times)


@pytest.mark.parametrize(
    ("name", "text", "times"),
    [
        ("retrain", "Retrain loans", 1),
        ("loans", "Evaluating", 1),
        ("two_monitors", "Evaluating", 2),
    ],
)
def test_faust_runs_each_example(launch, name, text, times):
    port = str(free_port())
    worker = launch(FAUST, "-A", f"topologies.{name}", "worker", "-l", "info", "-p", port)
    prints(worker, text, times)
    assert urlopen(f"http://127.0.0.1:{port}").headers.get_content_type() == "text/html"
    worker.stop()


def test_the_example_of_late_labels_reports_drift_and_a_new_concept(launch):
    sample = launch(sys.executable, "-m", "topologies.deliveries_sample")
    prints(sample, "Sending.")
    worker = launch(FAUST, "-A", "topologies.deliveries", "worker", "-p", str(free_port()))
    prints(worker, "The orders have changed.")
    prints(worker, "The concept has drifted: realized MAE")
    worker.stop()
    sample.kill()


def test_under_faust_a_mistake_is_one_message_too(tmp_path):
    (tmp_path / "mine.py").write_text("from streamdrift.worker import App\napp = App('gone.yaml')")
    worker = Worker([FAUST, "-A", "mine", "worker"], tmp_path / "log", cwd=tmp_path)

    assert worker.process.wait(60) == 2
    assert "Cannot read the monitor file gone.yaml" in worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()


def test_a_faust_topic_is_refused_in_favour_of_the_alerts_channel():
    app = App("monitor.yaml")
    with pytest.raises(ConfigError, match=r"app\.alerts"):
        app.topic("loans.drift.alerts")
    with pytest.raises(ConfigError, match=r"app\.alerts"):
        app.agent("loans.drift.alerts")(print).channel  # noqa: B018
