import os
import shutil
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamdrift.cli.options import Time, source_options
from streamdrift.cli.terminal import progress_bar, say, say_reasons
from streamdrift.errors import InputError, StreamdriftError
from streamdrift.writing import explained

if TYPE_CHECKING:
    from streamdrift.config import Monitor
    from streamdrift.replay.faults import Fault

DRIFT_FOUND = 3

_OUTPUT = click.Path(path_type=Path)


@click.command("replay")
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print each result as a line of JSON.")
@click.option("--all", "whole", is_flag=True, help="List every window and incident.")
@click.option("--report", type=_OUTPUT, metavar="FILE", help="Write an offline HTML report.")
@click.option(
    "--export",
    "exports",
    type=_OUTPUT,
    metavar="FILE",
    multiple=True,
    help="Write a row for each window to a .csv or .parquet file.",
)
@click.option("--fail-on-drift", is_flag=True, help="Exit 3 if the data drifted.")
@click.option("--every", metavar="DURATION", help="Try windows of this length, such as 15m.")
@click.option("--rows", type=int, help="Try windows of this many rows.")
@click.option("--rule", type=click.Choice(["calibrated", "three_sigma"]), help="Try this rule.")
@click.option("--false-alarm-rate", type=float, help="Try this budget per window, such as 0.001.")
@click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="Try any setting of window, thresholds or alerts: alerts.fire_after=3.",
)
@click.option(
    "--inject",
    type=click.Choice(["shift", "scale", "nulls", "frozen", "shuffle"]),
    help="Inject a fault, and tell how soon it is caught.",
)
@click.option("--feature", metavar="NAME", multiple=True, help="The feature that it strikes.")
@click.option("--at", metavar="WHEN", help="When it begins: a time, row:5000 or window:12.")
@click.option("--until", metavar="WHEN", help="When it ends.  [default: never]")
@click.option(
    "--by",
    metavar="AMOUNT",
    help="What shift adds (20, or 0.5sd), scale's factor, or frozen's value.  "
    "[default: 1sd; 2; the mean or mode]",
)
@click.option("--share", type=float, help="The share of rows that it strikes.  [default: 1]")
def command(
    monitor_file: Path,
    data: tuple[Path, ...],
    start: int | None,
    stop: int | None,
    labels: tuple[Path, ...],
    as_json: bool,
    whole: bool,
    report: Path | None,
    exports: tuple[Path, ...],
    fail_on_drift: bool,
    **what_if: Any,
) -> None:
    """Backtest a monitor on past data.

    Judges each window of DATA, or of the monitor's topic if no DATA is given. It joins no
    consumer group and writes to no topic.
    """
    from streamdrift.config import load_monitor
    from streamdrift.records.events import Result, to_json
    from streamdrift.reference import Reference
    from streamdrift.replay import RowSource, TimeRange
    from streamdrift.replay.labels import expecting_labels
    from streamdrift.replay.run import BacktestRun
    from streamdrift.report.outputs import Outputs
    from streamdrift.report.terminal import TerminalReport

    fault = _fault(what_if)
    monitor = _override(expecting_labels(load_monitor(monitor_file), labels or None), what_if)
    reference = Reference.load(monitor.reference_path)
    inputs = [monitor_file, monitor.reference_path, *data, *labels]
    outputs = Outputs(monitor, reference, report, exports, inputs)
    terminal = sys.stderr if as_json else sys.stdout
    printer = TerminalReport(
        shutil.get_terminal_size().columns if terminal.isatty() else None,
        whole,
        reference.encoder.task,
    )

    with progress_bar("Replaying") as on_progress:
        source = RowSource(
            monitor, data or None, TimeRange(start, stop), on_progress, labels=labels or None
        )
        run = BacktestRun(source, reference, fault)
        for event in run:
            outputs.add(event)
            if isinstance(event, Result) and as_json:
                _print(to_json(event))
            elif isinstance(event, Result):
                printer.add(event)
    # Files come first, so that a reader who closes the pipe early still gets them.
    notes = run.notes()
    written = outputs.write(notes)

    summary = run.summary
    colour = "red" if summary.drifted else None
    _show(
        [] if as_json else printer.table(),
        printer.incidents(summary),
        chain.from_iterable(map(printer.wrap, notes.fault)),
        (click.style(line, bold=True, fg=colour) for line in printer.wrap(str(summary))),
        err=as_json,
    )
    say(notes.accounting)
    say_reasons(run.replay.reasons)
    if run.replay.labels is not None:
        say_reasons(run.replay.labels.counts.reasons.counts)
    if advice := reference.advice(monitor):
        say(advice)
    for path in written:
        say(f"Wrote {path}.")
    if fail_on_drift and summary.drifted:
        sys.exit(DRIFT_FOUND)
    if fail_on_drift and not summary.judged:
        raise InputError("No window had enough rows to judge. Give more rows, or longer windows.")


def _show(*paragraphs: Iterable[str], err: bool) -> None:
    _print("\n\n".join(filter(None, map("\n".join, paragraphs))), err=err)


def _print(text: str | bytes, *, err: bool = False) -> None:
    try:
        with explained("the results to standard output"):
            click.echo(text, err=err)
    except StreamdriftError:
        # Python flushes standard output as it exits, and would report the failure a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _override(monitor: "Monitor", options: dict[str, Any]) -> "Monitor":
    import yaml

    from streamdrift.replay.overrides import override

    changes = {
        "window.every": options["every"],
        "window.rows": options["rows"],
        "thresholds.rule": options["rule"],
        "thresholds.false_alarm_rate": options["false_alarm_rate"],
    }
    for setting in options["settings"]:
        key, _, text = setting.partition("=")
        try:
            changes[key.strip()] = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            changes[key.strip()] = None
        if changes[key.strip()] is None:
            raise click.BadParameter(f"{setting!r} is not KEY=VALUE in YAML.", param_hint="--set")
    return override(monitor, changes)


def _fault(options: dict[str, Any]) -> "Fault | None":
    from streamdrift.records.events import to_datetime
    from streamdrift.replay.faults import Fault

    details = ("feature", "at", "until", "by", "share")
    given = {name: options[name] for name in details if options[name] not in (None, ())}
    if options["inject"] is None:
        if given:
            raise click.UsageError(f"--{next(iter(given))} describes a fault. Add --inject.")
        return None
    if "feature" not in given or "at" not in given:
        raise click.UsageError("--inject needs --feature NAME and --at WHEN.")
    for name in {"at", "until"} & given.keys():
        # A duration means that long ago.
        if given[name][:1].isdigit() and given[name].endswith(tuple("smhd")):
            given[name] = to_datetime(Time().convert(given[name], None, None))
    return Fault(options["inject"], given.pop("feature"), **given)
