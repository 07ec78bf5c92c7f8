"""Which fields hold the user, the query and the time, judged from a sample of events."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from interests.files.columns import KEYWORD_NAMES, QUERY_NAMES, TIME_NAMES, USER_NAMES, Role, plain
from streaming.events.fields import JSON_ERRORS, looks_like_json
from streaming.events.outcomes import MAX_NESTING, RejectedError
from streaming.events.settings import EventSettings

_DEVICES = "anonymousid userpseudoid visitorid deviceid clientid 设备id"
USER = Role("user", (f"{USER_NAMES} distinctid", f"{_DEVICES} username 用户名 账号", "id"))
QUERY = Role("query", (QUERY_NAMES, KEYWORD_NAMES, "text 内容"))
TIME = Role("time", (TIME_NAMES, "eventtimestamp originaltimestamp"))

_KIND_NAMES = {"type", "op", "optype", "event", "eventname", "eventtype", "action"}
_INSERTS = {"insert", "c", "i", "+i"}
_OTHER_CHANGES = {"update", "delete", "u", "d", "-u", "+u", "-d"}

FieldValues = dict[str, list[Any]]
"""The values seen at each path."""


def field_values(values: Iterable[bytes], read: Callable[[bytes], Any]) -> FieldValues:
    """Every path in these records. `read` is their `document_reader`; a record that it rejects is passed over."""
    found: FieldValues = {}
    for value in values:
        with suppress(RejectedError, *JSON_ERRORS):
            document = read(value)
            for path, leaf in _leaves(msgspec.json.decode(document) if type(document) is bytes else document, ()):
                found.setdefault(path, []).append(leaf)
    return found


def _leaves(value: Any, place: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if type(value) is str and looks_like_json(value):
        with suppress(*JSON_ERRORS):
            value = msgspec.json.decode(value, type=dict | list)
    if isinstance(value, dict) and len(place) < MAX_NESTING:
        for key, inner in value.items():
            yield from _leaves(inner, (*place, str(key)))
    elif isinstance(value, list) and any(isinstance(element, dict) for element in value):
        for element in value:
            yield from _leaves(element, place)
    elif place:
        yield ".".join(place), value


def likely_paths(role: Role, fields: FieldValues) -> list[str]:
    """The paths with a usual name for the role, likeliest first. A schema repeats one value, and data varies."""
    paths = list(fields)
    found = [paths[at] for at in role.candidates(paths)]
    return sorted(found, key=lambda path: (-len(set(map(str, fields[path]))), ".before." in f".{path}"))


def insert_filter(fields: FieldValues) -> str | None:
    """For a database's change log that has updates or deletes too, the FIELD=VALUE that keeps only the inserts."""
    for path, kinds in _kinds(fields):
        lower = {kind.lower(): kind for kind in kinds}
        if lower.keys() & _OTHER_CHANGES and (inserts := sorted(lower.keys() & _INSERTS)):
            return f"{path}={lower[inserts[0]]}"
    return None


def search_filter(fields: FieldValues) -> str | None:
    """For events of several kinds, the FIELD=VALUE that seems to keep only the searches."""
    for path, kinds in _kinds(fields):
        searches = [kind for kind in kinds if re.search("(?i)search|搜索", kind) and "click" not in kind.lower()]
        if searches and len(kinds) > 1:
            return f"{path}={min(searches, key=len)}"
    return insert_filter(fields)


def _kinds(fields: FieldValues) -> Iterator[tuple[str, list[str]]]:
    for path, values in fields.items():
        if plain(path.rpartition(".")[2]) in _KIND_NAMES:
            yield path, sorted({value for value in values if type(value) is str})


def suggested_settings(fields: FieldValues, settings: EventSettings) -> EventSettings:
    """These settings, with a likely field in place of each that the events do not have."""
    changes: dict[str, Any] = {}
    query = settings.query_field if settings.query_field in fields else next(iter(likely_paths(QUERY, fields)), "")
    beside_query = query[: query.rfind(".") + 1]
    for role, paths in ((USER, settings.user_fields), (QUERY, [settings.query_field]), (TIME, [settings.time_field])):
        if not any(path in fields for path in paths):
            likely = sorted(likely_paths(role, fields), key=lambda path: not path.startswith(beside_query))
            changes |= {f"{role.name}_field": likely[0]} if likely else {}
    user = changes.get("user_field", settings.user_field)
    if not all(fields.get(user, [True])):  # Some are not logged in.
        changes["user_field"] = ",".join(dict.fromkeys([user, *likely_paths(replace(USER, usual=(_DEVICES,)), fields)]))
    matches = (set(values) & set(map(str, fields.get(path, ()))) for path, values in settings.wanted.items())
    if not any(matches) and (only := search_filter(fields)):
        changes["only"] = (only,)
    return replace(settings, **changes)


def changed_flags(old: EventSettings, new: EventSettings) -> str:
    """Ready to paste into a shell."""
    names = ("user_field", "query_field", "time_field")
    flags = [(name, getattr(new, name)) for name in names if getattr(new, name) != getattr(old, name)]
    flags += [("only", condition) for condition in new.only if new.only != old.only]
    return " ".join(f"--{name.replace('_', '-')} {shlex.quote(value)}" for name, value in flags)
