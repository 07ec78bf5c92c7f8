"""Kafka records to searches: who, what and when, or the reason why not."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from cyclopts import Parameter

from interests.errors import UserError
from interests.event_time import event_times, zone_named

MAX_RECORD_BYTES = 262_144
MAX_QUERY_CHARS = 2_048
MAX_USER_BYTES = 512
# A record's fate, as an index. The first is a search; `filtered` is no fault; the rest are rejects.
FATES = (
    "search",
    "filtered",
    "null_value",
    "too_large",
    "bad_text",
    "bad_json",
    "wrong_type",
    "no_user",
    "empty_query",
    "bad_time",
)
SEARCH, FILTERED = 0, 1


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EventSettings:
    user_field: str = "user_id"
    """The JSON field that holds the user; dots reach into nested objects."""
    query_field: str = "query"
    """The JSON field that holds the query."""
    time_field: str = "ts"
    """The JSON field that holds the time."""
    only: tuple[str, ...] = ()
    """Count only events with FIELD=VALUE. Repeat it: each field named must hold one of its values."""
    placeholder_ids: tuple[str, ...] = ("null", "undefined", "-1")
    """User ids that mean nobody, in any letter case. An empty id always does."""
    timezone: str | None = None
    """The zone of times written without one, such as Asia/Shanghai."""


class Events(NamedTuple):
    frame: pl.DataFrame
    """`user`, `query` and `time`, a row for each record; they mean something only where the fate is SEARCH."""
    fates: np.ndarray
    tally: Counter[str]
    """How many `records`, and of those how many `rejected:REASON` and `noted:REASON`."""


class EventParser:
    def __init__(self, settings: EventSettings) -> None:
        self._settings = settings
        self._zone = zone_named(settings.timezone)
        self._nobody = ["", *(placeholder.strip().lower() for placeholder in settings.placeholder_ids)]
        self._wanted: dict[str, set[str]] = defaultdict(set)
        for condition in settings.only:
            path, equals, value = condition.partition("=")
            if not (path and equals):
                raise UserError(f"--only takes FIELD=VALUE, not {condition!r}.")
            self._wanted[path].add(value)
        paths = {settings.user_field, settings.query_field, settings.time_field, *self._wanted}
        self._decode = msgspec.json.Decoder(_struct([path.split(".") for path in paths])).decode

    def parse(self, values: pl.Series, keys: pl.Series, record_times: np.ndarray) -> Events:
        """`values` and `keys` are binary; a record time is in epoch milliseconds, or negative for none."""
        fates = np.zeros(len(values), np.uint8)

        def rule_out(fate: str, where: Any) -> None:
            fates[np.asarray(where) & (fates == SEARCH)] = FATES.index(fate)

        too_large = values.bin.size().fill_null(0) > MAX_RECORD_BYTES
        rule_out("null_value", values.is_null())
        rule_out("too_large", too_large)
        records = self._records(values.scatter(too_large.arg_true(), None) if too_large.any() else values, fates)
        for path, wanted in self._wanted.items():
            rule_out("filtered", [_spelled(value) not in wanted for value in _column(records, path)])

        users, odd_users = _texts(_column(records, self._settings.user_field), integers=True)
        queries, odd_queries = _texts(_column(records, self._settings.query_field), integers=False)
        times = event_times(_column(records, self._settings.time_field), record_times, self._zone)
        rule_out("wrong_type", odd_users | odd_queries | times.wrong_type)
        if users.has_nulls():
            key_texts = pl.Series([_key_text(key) for key in keys], dtype=pl.String)
            rule_out("bad_text", users.is_null() & keys.is_not_null() & key_texts.is_null())
            users = users.fill_null(key_texts).fill_null("")
        queries = queries.fill_null("")
        rule_out("no_user", users.str.strip_chars().str.to_lowercase().is_in(self._nobody))
        rule_out("empty_query", queries.str.strip_chars() == "")
        rule_out("too_large", (users.str.len_bytes() > MAX_USER_BYTES) | (queries.str.len_chars() > MAX_QUERY_CHARS))
        rule_out("bad_time", times.absurd)

        tally = Counter(records=len(fates))
        for fate, count in enumerate(np.bincount(fates).tolist()[FILTERED:], FILTERED):
            tally[f"{'noted' if fate == FILTERED else 'rejected'}:{FATES[fate]}"] = count
        for note, where in (("time_without_zone", times.no_zone), ("time_ahead", times.ahead)):
            tally[f"noted:{note}"] = int((where & (fates == SEARCH)).sum())
        return Events(pl.DataFrame({"user": users, "query": queries, "time": times.ms}), fates, +tally)

    def _records(self, values: pl.Series, fates: np.ndarray) -> list[Any]:
        """Each value decoded alone, so that none can spill into its neighbour; None where that fails."""
        records: list[Any] = []
        remaining = iter(values.to_list())
        while len(records) < len(values):
            try:
                records.extend(map(self._decode, remaining))  # Keeps what it has when one value raises.
            except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
                fates[len(records)] = fates[len(records)] or FATES.index(_fault(error))
                records.append(None)
        return records


def _fault(error: Exception) -> str:
    if isinstance(error, msgspec.ValidationError):
        return "wrong_type"
    return "bad_text" if re.search("utf-8|surrogate", str(error), re.IGNORECASE) else "bad_json"


def _struct(paths: list[list[str]]) -> Any:
    """A type that holds just these fields, so that the decoder skips the rest."""
    fields = []
    for name in {path[0] for path in paths}:
        below = [path[1:] for path in paths if path[0] == name]
        if any(below) and not all(below):
            raise UserError(f"The field {name!r} is named both as a value and as an object.")
        fields.append((_attribute(name), _struct(below) | None if all(below) else Any, None))
    return msgspec.defstruct("Record", fields, rename={_attribute(path[0]): path[0] for path in paths}, gc=False)


def _attribute(name: str) -> str:
    return f"field_{name.encode().hex()}"


def _column(records: list[Any], path: str) -> list[Any]:
    for name in path.split("."):
        records = list(map(getattr, records, repeat(sys.intern(_attribute(name))), repeat(None)))
    return records


def _texts(values: Sequence[Any], integers: bool) -> tuple[pl.Series, np.ndarray]:
    """The values as strings, and where one had another type."""
    allowed = {str, type(None)} | ({int} if integers else set())
    types = set(map(type, values))
    odd = np.zeros(len(values), bool) if types <= allowed else np.array([type(v) not in allowed for v in values])
    if not types <= {str, type(None)}:
        values = [None if value is None else str(value) if type(value) in allowed else "" for value in values]
    return pl.Series(values, dtype=pl.String), odd


def _key_text(key: bytes | None) -> str | None:
    try:
        return None if key is None else key.decode()
    except UnicodeDecodeError:
        return None


def _spelled(value: Any) -> str | None:
    """A scalar as `--only` spells it: a string bare, anything else as JSON."""
    return value if type(value) is str else None if type(value) in (list, dict) else msgspec.json.encode(value).decode()
