import shutil
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamdrift.cli.terminal import say
from streamdrift.records.text import printable

if TYPE_CHECKING:
    import polars as pl

_MAX_CELL, _MAX_RECORD = 40, 100  # Characters. A file gets whole values.
_ALWAYS_SHOWN = 4  # Fields, however narrow the terminal.


@click.command("rows")
@click.argument("monitor_file", metavar="MONITOR", type=Path)
@click.argument("incident")
@click.option("--limit", type=int, default=20, show_default=True, help="The most rows to give.")
@click.option(
    "-o", "--output", type=Path, metavar="FILE", help="Write them to a .csv or .parquet file."
)
def command(monitor_file: Path, incident: str, limit: int, output: Path | None) -> None:
    """Show the records that best show an incident, read back from the topic.

    INCIDENT is the id that an alert or `status` gives, or the start of it.
    """
    from streamdrift.api.examples import rows
    from streamdrift.config import load_monitor
    from streamdrift.delivery.wording import headline
    from streamdrift.report.outputs import check_outputs

    if output is not None:
        check_outputs(None, [output], [monitor_file, load_monitor(monitor_file).reference_path])
    found = rows(monitor_file, incident, limit=limit)
    say(headline(found.alert))
    for note in found.notes:
        say(note)
    if output is None:
        _show(found.to_polars())
    else:
        found.export(output)
        say(f"Wrote {len(found):,} row{'s' * (len(found) != 1)} to {output}.")


def _show(table: "pl.DataFrame") -> None:
    """Print the rows of each reason under it, with as many fields as fit."""
    from streamdrift.examples.table import LEADING, RECORD

    hidden = False
    for (why,), group in table.group_by("why", maintain_order=True):
        unused = [name for name in ("id", "time", "row") if group[name].is_null().all()]
        unused += ["row"] * (not table["row"].max())
        place = [name for name in LEADING if name not in ("why", *unused)]
        fields = [RECORD] if RECORD in table else table.columns[len(LEADING) :]
        columns = [_column(group[name]) for name in (*place, *fields)]
        room = shutil.get_terminal_size((160, 24)).columns
        while len(columns) > len(place) + _ALWAYS_SHOWN and _width(columns) > room:
            hidden = bool(columns.pop())
        click.echo(f"\n{click.style(printable(str(why)), bold=True)}")
        for cells in zip(*columns, strict=True):
            click.echo(f"  {'  '.join(cells)}".rstrip())
    if hidden:
        say("Some fields do not fit. `-o rows.csv` writes them all.")


def _column(values: "pl.Series") -> list[str]:
    from streamdrift.examples.table import RECORD

    most = _MAX_RECORD if values.name == RECORD else _MAX_CELL
    texts = [printable(text[: most + 1]) for text in (values.name, *map(_text, values))]
    texts = [text if len(text) <= most else f"{text[: most - 1]}…" for text in texts]
    align = str.rjust if values.dtype.is_numeric() else str.ljust
    width = max(map(len, texts))
    return [align(text, width) for text in texts]


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "-" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _width(columns: list[list[str]]) -> int:
    return sum(len(column[0]) + 2 for column in columns)
