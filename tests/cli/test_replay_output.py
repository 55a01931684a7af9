"""What `streamdrift replay` prints and writes."""

import csv
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress

import polars as pl
import pytest
from click import unstyle

import streamdrift as api
from streamdrift.cli import main
from tests import loans
from tests.commands import STREAMDRIFT, streamdrift

FORMULA = "=HYPERLINK(1);\x1b[2J@x"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = loans.write_project(tmp_path_factory.mktemp("loans"))
    loans.applications(48, 6).write_parquet(folder / "calm.parquet")
    return folder


@pytest.fixture
def replay(project):
    def replay(*options, data="analysis.parquet", **expected):
        return streamdrift("replay", "monitor.yaml", data, *options, cwd=project, **expected)

    return replay


def test_the_table_has_a_line_a_window_then_incidents_then_the_verdict(replay):
    done = replay()
    table, incidents, verdict = done.stdout.split("\n\n")
    lines = table.splitlines()
    assert lines[0].split() == ["Window", "Rows", "Verdict", "Error", "Shift", "Effect", "Moved"]
    assert lines[31].split()[:4] == ["2026-03-04", "06:00", "400", "drift"]
    assert "fired at 2026-03-04 06:00, resolved at 2026-03-04 13:00\n  - income rose" in incidents
    assert verdict == f"Drift in {table.count(' drift ')} of 48 windows.\n"
    assert "\x1b" not in done.stdout
    assert done.stderr == "Read 19,200 records: 19,200 used, 0 late, 0 rejected, 0 skipped.\n"


def test_nothing_overruns_a_terminal_of_80_columns(project):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [*STREAMDRIFT, "replay", "monitor.yaml", "analysis.parquet"]
    environment = os.environ | {"COLUMNS": ""}
    with subprocess.Popen(command, cwd=project, stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    assert b"\x1b[31m" in shown
    assert 60 < max(map(len, unstyle(shown.decode()).splitlines())) <= 80


def test_many_windows_share_lines_unless_all_are_asked_for(replay):
    short = replay("--every", "10m").stdout.split("\n\n")[0].splitlines()
    assert len(short) < 45
    assert sum(int(line.split()[2].replace(",", "")) for line in short if line[0] == "2") == 19_200
    assert replay("--every", "10m", "--all").stdout.count("\n2026-") == 288


def test_json_keeps_standard_output_for_results_and_the_exports_agree(replay, tmp_path):
    files = [tmp_path / name for name in ("report.html", "results.csv", "results.parquet")]
    done = replay("--json", "--report", files[0], "--export", files[1], "--export", files[2])
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert "income rose" in done.stderr
    assert "income rose" in files[0].read_text()
    for table in (pl.read_csv(files[1], try_parse_dates=True), pl.read_parquet(files[2])):
        assert table["start"][0] == loans.at(48)
        assert table["status"].to_list() == [each["status"] for each in results]
        psi = [each["features"]["income"]["psi"] for each in results]
        assert table["features.income.psi"].to_list() == psi


def test_overrides_reach_the_verdict(replay):
    limit = "thresholds.limits=[{metric: mean, feature: age, above: 1}]"
    done = replay("--json", "--rows", 1_200, "--set", limit, data="calm.parquet")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each["window"]["index"], each["status"]) for each in results] == [
        (0, "drift"),
        (1, "drift"),
    ]


def test_fail_on_drift_passes_calm_data_only(replay):
    replay("--fail-on-drift", data="calm.parquet")
    fault = ["--inject", "shift", "--feature", "age", "--at", "2026-03-03T02:00", "--by", "1sd"]
    done = replay("--fail-on-drift", *fault, data="calm.parquet", status=3)
    assert "Caught after 1 window (1 h)" in done.stdout
    assert "Outside the fault, 0 alerts fired." in done.stdout
    done = replay("--fail-on-drift", "--every", "1m", "--to", "2026-03-03T00:03", status=2)
    assert "enough rows" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "nowhere/report.html"], "there is no folder nowhere"),
        (["--report", "."], "it is a folder"),
        (["--report", "reference.csv"], "would replace reference.csv"),
        (["--report", "loans.reference"], "one of the inputs"),
        (["--export", "./analysis.parquet"], "one of the inputs"),
        (["--export", "results.xlsx"], ".csv or .parquet"),
        (["--export", "a.csv", "--export", "a.csv"], "another output"),
        (["--every", "soon"], "not a duration"),
        (["--set", "alerts.fire_afer=3"], "Did you mean 'fire_after'"),
        (["--set", "input.score=x"], "cannot override"),
        (["--set", "alerts.fire_after"], "KEY=VALUE"),
        (["--inject", "nulls"], "--feature"),
        (["--at", "row:5"], "Add --inject"),
    ],
)
def test_a_wrong_option_is_told_before_any_work(project, monkeypatch, capsys, options, message):
    monkeypatch.chdir(project)
    arguments = ["replay", "monitor.yaml", "analysis.parquet", "--json", *options]
    monkeypatch.setattr("sys.argv", ["streamdrift", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    output, errors = capsys.readouterr()
    assert message in errors
    assert output == ""


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_it_quietly(project, options):
    command = [*STREAMDRIFT, "replay", "monitor.yaml", "analysis.parquet", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_formulas_and_escapes_stay_text_in_the_terminal_and_in_csv(tmp_path):
    def renamed(frame):
        return frame.select(pl.col("income").alias(FORMULA))

    api.fit(renamed(loans.reference()), numeric=[FORMULA], rows=400).save(tmp_path / "m.yaml")
    renamed(loans.applications(48, 2, richer=[48, 49])).write_parquet(tmp_path / "data.parquet")
    done = streamdrift("replay", "m.yaml", "data.parquet", "--export", "out.csv", cwd=tmp_path)

    assert "=HYPERLINK(1);\\x1b[2J@x rose" in done.stdout
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert rows[0][header.index("findings")].startswith("'=HYPERLINK")
    assert not [cell for row in (header, *rows) for cell in row if cell.startswith(("=", "@"))]
