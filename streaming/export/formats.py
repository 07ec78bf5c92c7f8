"""Exported profiles as Parquet, CSV or a workbook."""

import codecs
import itertools
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from interests.errors import UserError
from interests.files.spreadsheets import guarded

SCHEMA = pl.Schema(
    {
        "user_id": pl.String(),
        "category": pl.String(),
        "score": pl.Float64(),
        "weight": pl.Float64(),
        "searches": pl.Int64(),
        "updated_at": pl.Int64(),
        "model": pl.String(),
        "top": pl.String(),
        "category_weight": pl.Float64(),
        "lift": pl.Float64(),
    }
)
SHEET_ROWS = 1_048_576

_UPDATED_AT = pl.col("updated_at").cast(pl.Datetime("ms", "UTC"))
_UPDATED_AT_TEXT = _UPDATED_AT.dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")


def write_parquet(batches: Iterator[pl.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    top = pl.col("top").str.json_decode(pl.List(pl.Struct({"category": pl.String, "score": pl.Float64})))
    tables = (batch.with_columns(_UPDATED_AT, top).to_arrow() for batch in batches)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def write_csv(batches: Iterator[pl.DataFrame], path: Path, exact: bool) -> None:
    """A CSV has no types, so an apostrophe goes before any text that a spreadsheet would not keep as it is."""
    texts = pl.col("user_id", "category", "model")
    with path.open("wb") as file:
        if not exact:
            file.write(codecs.BOM_UTF8)  # Without it, Excel garbles Chinese.
        for number, batch in enumerate(batches):
            # Quotes also keep `a;=1+1` in one cell where the spreadsheet's separator is a semicolon.
            rows = batch.with_columns(texts if exact else guarded(texts), _UPDATED_AT_TEXT)
            rows.write_csv(file, include_header=number == 0, quote_style="non_numeric")


def write_xlsx(batches: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("profiles")
        sheet.set_column(0, len(SCHEMA) - 1, 16)
        sheet.write_row(0, 0, SCHEMA.names())
        rows = (row for batch in batches for row in batch.with_columns(_UPDATED_AT_TEXT).iter_rows())
        for number, row in enumerate(rows, 1):
            if number == SHEET_ROWS:
                raise UserError(f"A sheet holds {SHEET_ROWS - 1:,} users at most. Export to .parquet or .csv.")
            for column, value in enumerate(row):
                if value is not None:
                    (sheet.write_string if isinstance(value, str) else sheet.write_number)(number, column, value)
