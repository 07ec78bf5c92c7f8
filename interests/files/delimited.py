"""CSV and its kin, quoted or not.

No CSV library reads both a spreadsheet's quoted cells and the stray quotes of an unquoted file, and names the rows
that it cannot read. So lines are split in bulk, and only those with a quote at the start of a cell go through `csv`.
"""

import csv
import re
from collections.abc import Iterator

import polars as pl

from interests.files.lines import MAX_LINE, Span, read_lines
from interests.files.paths import File

MAX_RECORD_BYTES = 1 << 20
"""How far a quoted cell may run over line ends."""

csv.field_size_limit(MAX_LINE)


def read_records(file: File, encoding: str, separator: str, span: Span) -> Iterator[tuple[pl.DataFrame, int]]:
    """Blocks of the records that begin in the span, as `line`, `text` and `cells`, each with the last line read."""
    # A span may begin or end inside a quoted cell, so the lines just before and after it are read too.
    pending = _margin(file, encoding, Span(max(span.start - MAX_RECORD_BYTES, 0), span.start))
    pending = pending.with_columns(pl.col("line") - len(pending))
    last = 0
    for block in read_lines(file, encoding, span):
        last += len(block)
        records, pending = split_records(pl.concat([pending, block]), separator, more=True)
        yield records.filter(pl.col("line") > 0), last
    if len(pending):
        after = _margin(file, encoding, Span(span.end, span.end + MAX_RECORD_BYTES) if span.end else Span(0, 0))
        records, _ = split_records(pl.concat([pending, after.with_columns(pl.col("line") + last)]), separator)
        yield records.filter(pl.col("line").is_between(1, last)), last


def split_records(lines: pl.DataFrame, separator: str, more: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The records in `lines`, and the lines at the end that an open quote holds back because `more` may follow."""
    records = lines.with_columns(cells=pl.col("text").str.split(separator))
    starts = lines["text"].str.contains(rf'(^|{re.escape(separator)}) *"').arg_true().to_list()
    if not starts:
        return records, lines.clear()
    quoted, inside, held = _parse_quoted(lines["text"].to_list(), starts, separator, more)
    parsed = pl.DataFrame([list(quoted), list(quoted.values())], {"index": pl.UInt32, "cells": pl.String}, orient="col")
    parsed = parsed.with_columns(pl.col("cells").str.split("\r"))
    records = records.with_row_index().head(held).update(parsed, on="index")
    return records.filter(~pl.col("index").is_in(inside)).drop("index"), lines.slice(held)


def _parse_quoted(
    lines: list[str], starts: list[int], separator: str, more: bool
) -> tuple[dict[int, str], list[int], int]:
    """The well-quoted records by first line, the lines that continue one, and the first line held back.

    A record's cells are joined by a carriage return, which no line holds: Polars takes strings faster than lists.
    """
    cursor = _Cursor(lines)
    reader = csv.reader(cursor, delimiter=separator, skipinitialspace=True, strict=True)
    quoted: dict[int, str] = {}
    inside: list[int] = []
    done = 0
    for start in starts:
        if start < done:
            continue
        cursor.position, cursor.bytes = start, 0
        try:
            cells = next(reader)
        except csv.Error:
            if more and cursor.position == len(lines) and cursor.bytes <= MAX_RECORD_BYTES:
                return quoted, inside, start
            continue  # The quote is part of the text.
        if cursor.position > start + 1:
            # Two stray quotes in an unquoted TSV look like one cell over many lines, but each line is a whole row.
            tabs = {line.count("\t") for line in lines[start : cursor.position]}
            if separator == "\t" and len(tabs) == 1 and any("\t" in cell for cell in cells):
                continue
            inside += range(start + 1, cursor.position)
        quoted[start], done = "\r".join(cells), cursor.position
    return quoted, inside, len(lines)


class _Cursor:
    """Feeds `csv` from any line on, as far as one record may run."""

    def __init__(self, lines: list[str]) -> None:
        self.lines, self.position, self.bytes = lines, 0, 0

    def __iter__(self) -> "_Cursor":
        return self

    def __next__(self) -> str:
        if self.position == len(self.lines) or self.bytes > MAX_RECORD_BYTES:
            raise StopIteration
        line = self.lines[self.position]
        self.position += 1
        self.bytes += len(line.encode()) + 2
        return line.rstrip(" ") + "\n"


def _margin(file: File, encoding: str, span: Span) -> pl.DataFrame:
    blocks = [] if span.start == span.end else list(read_lines(file, encoding, span))
    return pl.concat([pl.DataFrame(schema={"line": pl.Int64, "text": pl.String}), *blocks])
