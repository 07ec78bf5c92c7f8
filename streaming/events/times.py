"""Times as people, programs and spreadsheets write them, to epoch milliseconds."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from typing import Literal, get_args
from unicodedata import normalize

import polars as pl
from dateutil import parser

DateOrder = Literal["ymd", "dmy", "mdy"]

DAY_MS = 86_400_000
SERIAL_OF_EPOCH = 25_569
"""A spreadsheet counts days, and has this number for 1970-01-01."""
EARLIEST_MS, LATEST_MS = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 1000 for year in (1971, 2200))

_NUMERIC_DATE = re.compile(r"(\d{1,4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,4})\s*[日号.]?")
_HALF = r"[ap]\.?m\.?|[上下中]午|晚上|凌晨|早上"
_STAMP = (
    rf"(?i)^(?<date>.+?)(?:(?:[\s,t_]+|[日号]\s*)(?<before>{_HALF})?\s*"
    r"(?<hour>[0-9]{1,2})[:：时点](?<minute>[0-9]{1,2})(?:[:：分](?<second>[0-9]{1,2}(?:[.,][0-9]+)?)?秒?)?"
    rf"\s*(?<after>{_HALF})?\s*(?<zone>z|utc|gmt|(?:utc|gmt)?[+-][0-9]{{1,2}}(?::?[0-9]{{2}})?)?)?$"
)


def read_times(written: pl.Series, order: DateOrder | None, zone: str | None) -> pl.DataFrame:
    """`ts` for each time, null if it cannot be read, and `zoneless`: whether that is only for want of a zone."""
    numeric = written.str.contains(r"^[0-9]+([.,][0-9]+)?$").fill_null(True)
    times = pl.DataFrame({"written": written}).with_row_index()
    numbers, stamps = times.filter(numeric), times.filter(~numeric)
    parts = [
        _numbers(numbers["written"]).with_columns(numbers["index"]),
        _stamps(stamps["written"], order).with_columns(stamps["index"]),
    ]
    clock, offset = pl.col("clock"), pl.col("offset")
    local = pl.lit(None, pl.Int64)
    if zone:  # In the hour that the clocks repeat, the first pass is taken; an hour that they skip is unreadable.
        moment = pl.when(offset.is_null()).then(clock).cast(pl.Datetime("ms"))
        local = moment.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("ms")
    rows = pl.concat(parts).sort("index").with_columns(pl.when(clock.is_between(EARLIEST_MS, LATEST_MS)).then(clock))
    return rows.select(
        ts=pl.coalesce(clock - offset, local), zoneless=clock.is_not_null() & offset.is_null() & (not zone)
    )


def date_texts(written: pl.Series) -> list[str]:
    """The distinct dates that are written in numbers and do not begin with a whole year."""
    return written.str.extract(r"^(\d{1,2}\s*[-/.]\s*\d{1,2}\s*[-/.]\s*\d{1,4})").drop_nulls().unique().to_list()


def likely_orders(dates: Iterable[str]) -> list[DateOrder]:
    """The orders that read most of these dates. Of those that read them all alike, only one is given."""
    dates = list(dates)
    readings = {order: tuple(day_number(text, order) for text in dates) for order in get_args(DateOrder)}
    fewest = min(days.count(None) for days in readings.values())
    return list({days: order for order, days in readings.items() if days.count(None) == fewest}.values())


def day_number(text: str, order: DateOrder | None) -> int | None:
    """Days since the epoch."""
    text = normalize("NFKC", text).strip()
    try:
        if match := _NUMERIC_DATE.fullmatch(text):
            fields = dict(zip("ymd" if len(match[1]) > 2 or "年" in text else order or "", match.groups(), strict=True))
            year = int(fields["y"]) if len(fields["y"]) > 2 else datetime.strptime(fields["y"], "%y").year
            day = date(year, int(fields["m"]), int(fields["d"]))
        elif re.fullmatch(r"\d{8}", text):
            day = date.fromisoformat(text)
        elif re.search(r"[A-Za-z]{3}", text) and ":" not in text and len(text) < 40:
            # Two readings with different defaults agree only if the text gives the whole date.
            (day,) = {
                parser.parse(text, default=datetime(n + 2000, n, n), dayfirst=True, ignoretz=True).date()
                for n in (1, 3)
            }
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return (day - date(1970, 1, 1)).days


def _numbers(written: pl.Series) -> pl.DataFrame:
    """`clock`, in milliseconds, and its `offset` from UTC, which is null for a local time."""
    text = pl.col("written")
    number = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    compact = text.str.contains(r"^(19|20)[0-9]{6}([0-9]{4}|[0-9]{6})?$")
    serial = number.is_between(SERIAL_OF_EPOCH, 80_000)
    # Epoch seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date in our time.
    scale = (
        pl.when(number < 1e11).then(1e3).when(number < 1e14).then(1.0).when(number < 1e17).then(1e-3).otherwise(1e-6)
    )
    clock = (
        pl.when(compact)
        .then(
            pl.when(compact)
            .then(text.str.pad_end(14, "0"))
            .str.to_datetime("%Y%m%d%H%M%S", strict=False)
            .dt.epoch("ms")
        )
        .when(serial)
        .then(((number - SERIAL_OF_EPOCH) * (DAY_MS // 1000)).round() * 1000)
        .otherwise((number * scale).round())
    )
    offset = pl.when(~compact & ~serial).then(pl.lit(0, pl.Int64))
    return written.to_frame("written").select(clock=clock.cast(pl.Int64, strict=False), offset=offset)


def _stamps(written: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    distinct = written.unique()
    fields = distinct.str.extract_groups(_STAMP).struct.unnest()
    hour, minute = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    half = pl.coalesce("before", "after")
    late = half.str.contains("(?i)^(p|下|晚)") | ((half == "中午") & (hour != 11))
    hours = pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + late.cast(pl.Int64) * 12)
    clock = _each(fields["date"], lambda text: day_number(text, order)) * DAY_MS
    clock += (hours * 60 + minute) * 60_000 + (second * 1000 + 1e-6).cast(pl.Int64)
    offset = _each(fields["zone"], _offset_ms)
    valid = (hour < 24) & (minute < 60) & (second < 61) & (pl.col("zone").is_null() | offset.is_not_null())
    read = fields.select(written=distinct, clock=pl.when(valid).then(clock), offset=offset)
    return written.to_frame("written").join(read, "written", how="left", maintain_order="left").drop("written")


def _offset_ms(zone: str) -> int | None:
    match = re.search(r"([+-])(\d\d?)(?::?(\d\d))?$", zone)
    if not match:
        return 0
    sign, hours, minutes = int(f"{match[1]}1"), int(match[2]), int(match[3] or 0)
    return sign * (hours * 60 + minutes) * 60_000 if hours <= 14 and minutes < 60 else None


def _each(texts: pl.Series, read: Callable[[str], int | None]) -> pl.Expr:
    """Dates and zones repeat, so Python reads each only once."""
    distinct = texts.drop_nulls().unique()
    values = pl.Series([read(text) for text in distinct], dtype=pl.Int64)
    return pl.col(texts.name).replace_strict(distinct, values, default=None, return_dtype=pl.Int64)
