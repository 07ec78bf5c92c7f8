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
import pyarrow as pa
import pyarrow.compute as pc

from interests.errors import UserError
from streaming.events.event_time import event_times, zone_named

MAX_RECORD_BYTES = 65_536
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
    columns: dict[str, pa.Array]
    """`user`, `query` and `time`, a row for each record; they mean something only where the fate is SEARCH."""
    fates: np.ndarray
    tally: Counter[str]
    """How many `records`, and of those how many `rejected:REASON` and `noted:REASON`."""


class EventParser:
    def __init__(self, settings: EventSettings) -> None:
        self._settings = settings
        self._zone = zone_named(settings.timezone)
        self._nobody = pc.ascii_lower(pa.array(["", *map(str.strip, settings.placeholder_ids)]))
        self._wanted: dict[str, set[str]] = defaultdict(set)
        for condition in settings.only:
            path, equals, value = condition.partition("=")
            if not (path and equals):
                raise UserError(f"--only takes FIELD=VALUE, not {condition!r}.")
            self._wanted[path].add(value)
        paths = {settings.user_field, settings.query_field, settings.time_field, *self._wanted}
        self._decode = msgspec.json.Decoder(_struct([path.split(".") for path in paths])).decode

    def parse(self, values: pa.Array, keys: pa.Array, record_times: np.ndarray) -> Events:
        """`values` and `keys` are binary; a record time is in epoch milliseconds, or negative for none."""
        fates = np.zeros(len(values), np.uint8)

        def rule_out(fate: str, where: Any) -> None:
            if (where := np.asarray(where)).any():
                fates[where & (fates == SEARCH)] = FATES.index(fate)

        rule_out("null_value", values.is_null())
        rule_out("too_large", np.asarray(pc.binary_length(values)) > MAX_RECORD_BYTES)
        records = self._records((pc.if_else(fates > 0, None, values) if fates.any() else values).to_pylist(), fates)
        for path, wanted in self._wanted.items():
            rule_out("filtered", [_spelled(value) not in wanted for value in _column(records, path)])

        users, odd_users = _texts(_column(records, self._settings.user_field), integers=True)
        queries, odd_queries = _texts(_column(records, self._settings.query_field), integers=False)
        times = event_times(_column(records, self._settings.time_field), record_times, self._zone)
        rule_out("wrong_type", odd_users | odd_queries | times.wrong_type)
        if users.null_count:
            users = pc.coalesce(users, _key_texts(keys))
            rule_out("bad_text", pc.and_(users.is_null(), keys.is_valid()))
            users = users.fill_null("")
        queries = queries.fill_null("") if queries.null_count else queries
        rule_out("no_user", pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(users)), self._nobody))
        rule_out("empty_query", np.asarray(pc.binary_length(pc.utf8_ltrim_whitespace(queries))) == 0)
        rule_out("too_large", np.asarray(pc.binary_length(users)) > MAX_USER_BYTES)
        rule_out("too_large", np.asarray(pc.utf8_length(queries)) > MAX_QUERY_CHARS)
        rule_out("bad_time", times.absurd)

        tally = Counter(records=len(fates))
        for fate, count in enumerate(np.bincount(fates).tolist()[FILTERED:], FILTERED):
            tally[f"{'noted' if fate == FILTERED else 'rejected'}:{FATES[fate]}"] = count
        for note, where in (("time_without_zone", times.no_zone), ("time_ahead", times.ahead)):
            tally[f"noted:{note}"] = int((where & (fates == SEARCH)).sum())
        return Events({"user": users, "query": queries, "time": pa.array(times.ms)}, fates, +tally)

    def _records(self, values: list[Any], fates: np.ndarray) -> list[Any]:
        """Each value decoded alone, so that none can spill into its neighbour; None where that fails."""
        records: list[Any] = []
        remaining = iter(values)
        while len(records) < len(values):
            try:
                records.extend(map(self._decode, remaining))  # Keeps what it has when one value raises.
            except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
                fates[len(records)] = fates[len(records)] or FATES.index(_fault(error, values[len(records)]))
                records.append(None)
        return records


def _fault(error: Exception, value: bytes) -> str:
    if isinstance(error, msgspec.ValidationError):
        return "wrong_type"
    # msgspec takes half a surrogate pair near the end of a record for a record cut short.
    bad_text = re.search("(?i)utf-8|surrogate", str(error)) or re.search(rb"(?i)\\ud[89ab]..(?!\\ud[c-f])", value)
    return "bad_text" if bad_text else "bad_json"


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


def _texts(values: Sequence[Any], integers: bool) -> tuple[pa.Array, np.ndarray]:
    """The values as strings, and where one had another type."""
    try:
        return pa.array(values, pa.string()), np.zeros(len(values), bool)
    except pa.ArrowTypeError:
        allowed = {str, type(None), int if integers else str}
        texts = [None if value is None else str(value) if type(value) in allowed else "" for value in values]
        return pa.array(texts, pa.string()), np.array([type(value) not in allowed for value in values])


def _key_texts(keys: pa.Array) -> pa.Array:
    """Null where a key is no UTF-8."""
    try:
        return keys.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(map(_key_text, keys.to_pylist()), pa.string())


def _key_text(key: bytes | None) -> str | None:
    try:
        return None if key is None else key.decode()
    except UnicodeDecodeError:
        return None


def _spelled(value: Any) -> str | None:
    """A scalar as `--only` spells it: a string bare, anything else as JSON."""
    return value if type(value) is str else None if type(value) in (list, dict) else msgspec.json.encode(value).decode()
