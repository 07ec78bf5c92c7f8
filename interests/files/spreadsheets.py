"""Keeping text as text in a CSV that a spreadsheet will open."""

import polars as pl

# What a spreadsheet would run, or would turn into a number, a date, a time, a truth value or an error.
_CHANGED_BY_SPREADSHEETS = (
    r"(?i)^[=+\-@'#\s＝＋－＠]|^(true|false)$"
    r"|^([\d\s.,:/%()+\-\p{Sc}年月日时分秒]|\de[+-]?\d|\dt\d|[ap]m?\b|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)+$"
)


def guarded(texts: pl.Expr) -> pl.Expr:
    """With an apostrophe before any text that a spreadsheet would not keep as it is."""
    return pl.when(texts.str.contains(_CHANGED_BY_SPREADSHEETS)).then(texts.str.replace("^", "'")).otherwise(texts)


def unguarded(texts: pl.Expr) -> pl.Expr:
    """The reverse of `guarded`."""
    bare = texts.str.strip_prefix("'")
    return pl.when(bare.str.contains(_CHANGED_BY_SPREADSHEETS)).then(bare).otherwise(texts)
