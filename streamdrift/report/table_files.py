"""Writing a table as CSV or Parquet."""

from io import BytesIO
from pathlib import Path

import polars as pl

from streamdrift.writing import write_file

# A spreadsheet takes a cell that begins so for a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """In CSV, a text or a heading that a spreadsheet would run gets an apostrophe before it."""
    file = BytesIO()
    if path.suffix.lower() == ".parquet":
        frame.write_parquet(file)
    else:
        defused = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
        defused.columns = pl.Series(frame.columns).str.replace(_FORMULA, "'$1").to_list()
        # Quoted, so that a spreadsheet that splits at semicolons starts no cell within a text.
        defused.write_csv(file, quote_style="non_numeric", datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
    write_file(path, file.getvalue())
