"""A search log in a file, as the events that Kafka would hold."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import polars as pl

from interests.errors import UserError
from interests.files.columns import KEYWORD_NAMES, QUERY_NAMES, TIME_NAMES, USER_NAMES, Role, plain
from interests.files.detection import TableSample, inspect
from interests.files.json_records import NOT_A_VALUE, parse_lines
from interests.files.lines import WHOLE
from interests.files.paths import File, expand, list_files
from interests.files.problems import Problems
from interests.files.table import Table
from streaming.events import times
from streaming.events.event_time import zone_named
from streaming.events.parser import MAX_RECORD_BYTES

NO_USER, NO_QUERY = "rows with no user", "rows with no query"
_CONTRACT = ("user_id", "query", "ts")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    user_column: str | None = None
    """The column of user ids: its name, or its position from 1."""
    query_column: str | None = None
    """The column of queries: its name, or its position from 1."""
    time_column: str | None = None
    """The column of times: its name, its position from 1, or `none`."""
    date_order: times.DateOrder | None = None
    """How to read a date such as 01/02/2024, when no other date in the file tells."""
    encoding: str | None = None
    """The files' encoding. UTF-8, GBK, GB18030 and UTF-16 are detected."""


@dataclass(frozen=True)
class SearchLog:
    table: Table
    user: int
    query: int
    time: tuple[int, ...]
    """No column, one, or a date and a time of day."""
    timezone: str | None
    date_order: times.DateOrder | None

    def events(self, problems: Problems) -> Iterator[pl.DataFrame]:
        """Batches of each search's Kafka `key` and JSON `value`, and its `ts`, which is null if the row has none.

        The value keeps the row's other fields, for the stream's filter.
        """
        others = self._other_columns()
        for rows in self._rows(problems, {f"other {name}": at for name, at in others.items()}):
            if "source" in rows:
                values = pl.Series(_rewritten(rows), dtype=pl.Binary)
            else:
                fields = pl.struct(*_CONTRACT, *(pl.col(f"other {name}").alias(name) for name in others))
                timed = fields.struct.json_encode().str.replace(',"ts":null', "", literal=True)
                values = rows.select(timed.cast(pl.Binary)).to_series()
            large = pl.col("value").bin.size() > MAX_RECORD_BYTES
            reason = f"rows of more than {MAX_RECORD_BYTES:,} bytes"
            rows = problems.drop(rows.with_columns(value=values), large, reason, self.table, WHOLE, "query")
            yield rows.select(pl.col("user_id").cast(pl.Binary).alias("key"), "value", "ts")

    def _rows(self, problems: Problems, others: dict[str, int]) -> Iterator[pl.DataFrame]:
        user, query, written = pl.col("user_id"), pl.col("query"), pl.col("written")
        separators = query.str.count_matches(self.table.separator, literal=True)
        swallowed = (
            (self.table.format == "delimited")
            & query.str.contains("\n")
            & (separators >= max(len(self.table.names) - 1, 1))
        )
        for rows in self._read({"user_id": self.user, "query": self.query} | others, problems):
            read = times.read_times(rows["written"], self.date_order, self.timezone)
            if read["zoneless"].any():
                line, time = rows.filter(read["zoneless"]).select("line", "written").row(0)
                raise UserError(
                    f"{self.table} line {line}: the time {time!r} has no zone. "
                    "Name one, such as --timezone Asia/Shanghai or --timezone UTC."
                )
            # ="007" is how a CSV keeps a spreadsheet from dropping the zeros.
            rows = rows.with_columns(read["ts"], user.str.replace('^="(.+)"$', "$1"))
            for bad, reason, shown in (
                (user.is_null(), NO_USER, "query"),
                (query.is_null(), NO_QUERY, "user_id"),
                ((user == NOT_A_VALUE) | (query == NOT_A_VALUE), "rows whose user or query is not text", "written"),
                (swallowed, "rows whose query holds other rows, after a stray quote", "query"),
                (user.str.contains(r"^\d[.,]\d+[eE]\+\d+$"), "rows whose user id a spreadsheet rounded", "user_id"),
                (written.is_not_null() & pl.col("ts").is_null(), "rows whose time cannot be read", "written"),
            ):
                rows = problems.drop(rows, bad, reason, self.table, WHOLE, shown)
            yield rows

    def _read(self, columns: dict[str, int], problems: Problems) -> Iterator[pl.DataFrame]:
        """The columns, and the time as `written`."""
        halves = {f"time {at}": at for at in self.time}
        written = pl.lit(None, pl.String)
        if halves:
            # A workbook keeps a date as its midnight, and a time of day as a time on its day zero.
            day, *clock = map(pl.col, halves)
            clock = [half.str.replace(r"^1899-12-3\d ", "") for half in clock]
            written = pl.concat_str(day.str.strip_suffix(" 00:00:00"), *clock, separator=" ", ignore_nulls=True)
        for rows in self.table.read(columns | halves, problems):
            yield rows.with_columns(written=pl.when(written != "").then(written))

    def _other_columns(self) -> dict[str, int]:
        if self.table.format.startswith("json"):
            return {}
        used = {self.user, self.query, *self.time}
        return {name: at for at, name in enumerate(self.table.names) if at not in used and name not in ("", *_CONTRACT)}

    def with_date_order(self) -> "SearchLog":
        """Read on until a date such as 31/01/2024 shows in which order all of them are written."""
        dates: set[str] = set()
        for rows in self._read({"user_id": self.user}, Problems()):
            dates.update(times.date_texts(rows["written"]))
            if not dates or sum(_all_read(dates, order) for order in ("ymd", "dmy", "mdy")) == 1:
                break
        orders = times.likely_orders(dates)
        if len(orders) > 1:
            example = next(text for text in sorted(dates) if len({times.day_number(text, o) for o in orders}) > 1)
            choices = " or ".join(f"--date-order {order}" for order in orders)
            raise UserError(f"{self.table}: the date {example!r} can be read in several ways. Say which: {choices}.")
        return replace(self, date_order=orders[0] if dates else None)


def find_logs(paths: Sequence[str], settings: LogSettings, timezone: str | None) -> list[SearchLog]:
    """A log for each file, or each sheet, under the paths."""
    zone_named(timezone)
    roles = (
        Role(
            "user", (USER_NAMES, "username visitorid deviceid clientid 用户名 账号 设备id", "id"), settings.user_column
        ),
        Role("query", (QUERY_NAMES, KEYWORD_NAMES, "text 内容"), settings.query_column),
        Role("time", (TIME_NAMES,), settings.time_column),
    )
    logs = []
    for file in dict.fromkeys(file for path in expand(paths) for file in list_files(path)):
        for layout in _layouts(file, roles, settings.encoding):
            user, query, time = _contract_first(layout.table, roles)
            table, clock = layout.table, _time_columns(layout, time)
            if not clock and time.chosen is None and table.format.startswith("json"):  # Later lines may have one.
                table, clock = replace(table, names=(*table.names, "ts")), (len(table.names),)
            found = SearchLog(table, user.find(table), query.find(table), clock, timezone, settings.date_order)
            samples = [values for at, values in enumerate(layout.sample) if at in clock]
            unsettled = not settings.date_order and any(map(times.date_texts, samples))
            logs.append(found.with_date_order() if unsettled else found)
    if not logs:
        raise UserError(f"There are no searches in {', '.join(str(File(path, 0)) for path in paths)}.")
    return logs


def _layouts(file: File, roles: Sequence[Role], encoding: str | None) -> list[TableSample]:
    head = inspect(file, roles, encoding)
    if head.lines and not head.layouts:
        raise UserError(f"{file} is no search log: it has no columns of users and queries, and is not JSON Lines.")
    fitting = [layout for layout in head.layouts if all(role.candidates(layout.table.names) for role in roles[:2])]
    for layout in head.layouts:
        if fitting and not any(layout is kept for kept in fitting):
            log.warning("Not read, as it has no columns of users and queries: %s", layout.table)
    return fitting or head.layouts[:1]


def _contract_first(table: Table, roles: Sequence[Role]) -> list[Role]:
    """A column that has an event's own name for its field has no rival."""
    exact = zip(roles, _CONTRACT, strict=True)
    return [replace(role, chosen=name) if role.chosen is None and name in table.names else role for role, name in exact]


def _time_columns(layout: TableSample, role: Role) -> tuple[int, ...]:
    if role.chosen == "none":
        return ()
    found = role.candidates(layout.table.names)
    if role.chosen is None and not found:
        # Without its times, a log of last year would count as today's searches.
        for at, values in enumerate(layout.sample):
            read = times.read_times(values, "dmy", "UTC")["ts"].is_not_null()
            if read.sum() > len(values) / 2 and not (layout.headed and "id" in plain(layout.table.names[at])):
                name = layout.table.names[at] or at + 1
                raise UserError(
                    f"{layout.table}: the column {name!r} seems to hold times. "
                    f"Use them with --time-column {name}, or send the searches as new with --time-column none."
                )
        return ()
    clocks = [at for at in found if layout.sample[at].str.contains(r"^(1899-12-3\d )?\d\d?:\d\d").any()]
    if len(found) == 2 and len(clocks) == 1:
        return (*{*found} - {*clocks}, *clocks)
    return (role.one(layout.table, found),)


def _all_read(dates: set[str], order: times.DateOrder) -> bool:
    return all(times.day_number(text, order) is not None for text in dates)


def _rewritten(rows: pl.DataFrame) -> list[bytes]:
    """The rows' own objects, with the contract's fields set."""
    encode = msgspec.json.Encoder().encode
    values = []
    for item, user, query, ts in zip(
        parse_lines(rows["source"]), *(rows[name].to_list() for name in _CONTRACT), strict=True
    ):
        event = {**(item or {}), "user_id": user, "query": query, "ts": ts}
        if ts is None:
            del event["ts"]
        values.append(encode(event))
    return values
