"""The rules and the dashboard in deploy/, against the real Prometheus."""

import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from streamdrift.worker.metrics import HELP
from tests.broker import free_port
from tests.waiting import eventually
from tests.worker.fleet import Fleet, minutes
from tests.worker.folder import copies, edit

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus" / "rules.yaml"
DASHBOARD = DEPLOY / "grafana" / "dashboard.json"


def program(name):
    if (path := shutil.which(name)) is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{name} is not installed. Debian's package is prometheus")
    return path


def rules():
    return [
        rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    ]


def queries():
    """Return the dashboard's queries, with the variables as Grafana fills them in for "All"."""
    panels = json.loads(DASHBOARD.read_text())["panels"]
    found = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [each.replace("$monitor", ".+").replace("$__rate_interval", "1m") for each in found]


def test_rules_and_queries_name_only_metrics_that_workers_have():
    text = " ".join([*queries(), *(rule["expr"] for rule in rules())])
    assert set(re.findall(r"streamdrift_(\w+)", text)) - set(HELP) == set()


def test_each_rule_fires_when_it_should_and_only_then(tmp_path):
    def series(name, values, monitor="a", instance="1", **labels):
        labels |= {"instance": instance} | ({"monitor": monitor} if monitor else {})
        selector = ",".join(f'{key}="{value}"' for key, value in labels.items())
        return {"series": f"{name}{{{selector}}}", "values": values}

    def scene(firing, *changed):
        """Two sound workers, but for what has changed. Samples are a minute apart."""
        sound = [
            series("streamdrift_ready", "1x40"),
            series("streamdrift_evaluating", "1x40"),
            series("streamdrift_evaluating", "0x40", instance="2"),
            series("streamdrift_blind", "0x40", cause="failed"),
            series("streamdrift_blind", "0x37 1 1 1", cause="group"),  # Too brief to count.
            series("streamdrift_lag_offsets", "9000000-1000x40", partition="0"),
            series("streamdrift_alerts_firing", "0x40", kind="drift"),
            series("process_open_fds", "800x40", None),
            series("process_max_fds", "1024x40", None),
        ]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        expected = [{"labels": f'{{alertname="Streamdrift{firing}"}}', "value": 1}] * bool(firing)
        return {
            "name": firing,
            "interval": "1m",
            "input_series": list({each["series"]: each for each in (*sound, *changed)}.values()),
            "promql_expr_test": [{"expr": query, "eval_time": "40m", "exp_samples": expected}],
        }

    gone = series("streamdrift_evaluating", "1x20 stale")
    scenes = [
        scene("NoWorker", series("streamdrift_ready", "1x20 stale")),
        scene("NotEvaluated", gone),
        scene("CannotRun", gone, series("streamdrift_blind", "0x20 1x20", cause="failed")),
        scene("Blind", series("streamdrift_blind", "0x20 1x20", cause="group")),
        scene("FallingBehind", series("streamdrift_lag_offsets", "0+50000x40", partition="0")),
        scene("ShortOfFiles", series("process_open_fds", "1000x40", None)),
        scene("Incident", series("streamdrift_alerts_firing", "0x20 1x20", kind="drift")),
    ]
    assert [f"Streamdrift{each['name']}" for each in scenes] == [rule["alert"] for rule in rules()]
    tests = tmp_path / "tests.yaml"
    tests.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [scene(""), *scenes]}))
    for arguments in (["check", "rules", RULES], ["test", "rules", tests]):
        done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_every_query_of_the_dashboard_finds_data_from_a_real_worker(kafka, tmp_path):
    def ask(path, **parameters):
        with (
            suppress(OSError),
            urlopen(f"http://{address}/api/v1/{path}?{urlencode(parameters)}") as r,
        ):
            return json.load(r)["data"]

    def values(query):
        return [
            float(each["value"][1]) for each in (ask("query", query=query) or {}).get("result", [])
        ]

    prometheus, address = program("prometheus"), f"127.0.0.1:{free_port()}"
    with Fleet(kafka, tmp_path) as template:
        folder, (drifting, failing) = copies(template, 2)
        edit(failing, reference="absent.reference")
        drifting.send(minutes(0, 2, 400) + minutes(2, 5, 400, shift=2))
        worker = template.start(folder, http="127.0.0.1:0")
        target = worker.says("Serving")["url"].removeprefix("http://")
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": [target]}]}],
        }
        (tmp_path / "prometheus.yaml").write_text(json.dumps(config))
        command = [
            prometheus,
            f"--config.file={tmp_path / 'prometheus.yaml'}",
            f"--storage.tsdb.path={tmp_path / 'storage'}",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: values('ALERTS{alertname="StreamdriftIncident"}'), 120)
                eventually(lambda: values(f"streamdrift_ready{{monitor='{drifting.name}'}}") == [1])
                eventually(lambda: values("rate(streamdrift_records_total[1m])"))
                assert [query for query in queries() if not values(query)] == []
                monitors, not_ready, incidents = map(values, queries()[:3])
                assert (monitors, not_ready, incidents) == ([2], [1], [1])
                names = ask("label/monitor/values", **{"match[]": "streamdrift_ready"})
                assert names == [drifting.name, failing.name]
                assert values(
                    f"ALERTS{{alertname='StreamdriftCannotRun',monitor='{failing.name}'}}"
                )
                loaded = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
                assert [rule["health"] for rule in loaded] == ["ok"] * len(rules())
            finally:
                process.kill()
