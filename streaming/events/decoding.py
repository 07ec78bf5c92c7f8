"""A record's bytes to the values of its fields: from JSON, from Avro or Protobuf, or through the user's function."""

import codecs
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from interests.errors import UserError
from streaming.events.fields import JSON_ERRORS, Fields, Rows, within_limits
from streaming.events.outcomes import MAX_EVENTS, MAX_RECORD_BYTES, Outcome, RejectedError
from streaming.events.settings import EventSettings

FRAME_BYTES = 5
"""Schema Registry framing: a zero byte, then the schema's id in four."""


class Decoder:
    def __init__(self, settings: EventSettings, paths: Sequence[str], query_path: str, missing: Any = None) -> None:
        """An absent field is read as `missing`."""
        self._fields = Fields(paths, query_path, missing)
        self.read = document_reader(settings)
        self._is_json = not (settings.parser or settings.schema_registry or settings.schema_file)

    def rows(self, values: list[Any]) -> Rows:
        """A row for each event. A value is bytes, or the Outcome of a record that is already ruled out."""
        items: list[Any] = []
        if self._is_json:
            if values and _is_framed_object(values[0]):  # Cheaper than failing on each frame below.
                values = [value[FRAME_BYTES:] if _is_framed_object(value) else value for value in values]
            # Each value is decoded alone, so that a broken one cannot run on into its neighbour.
            remaining = iter(values)
            while len(items) < len(values):
                try:
                    items.extend(map(self._fields.decode, remaining))  # Keeps what it has when one value raises.
                except (*JSON_ERRORS, TypeError):
                    items.append(self._item(values[len(items)]))
        else:
            items = list(map(self._item, values))
        rows = self._fields.rows(items)
        return within_limits(rows, MAX_RECORD_BYTES) if len(rows.item) > len(items) else rows

    def complaint(self, value: bytes) -> str:
        """What the user's parser, or the schema's decoder, has against a record."""
        try:
            self.read(value)
        except RejectedError as error:
            return str(error)[:200]
        return ""

    def _item(self, value: Any) -> Any:
        if type(value) is Outcome:
            return value
        try:
            document = self.read(value)
            return self._fields.decode(document) if type(document) is bytes else document
        except RejectedError as error:
            return error.outcome
        except msgspec.ValidationError:
            return Outcome.WRONG_TYPE
        except JSON_ERRORS as error:
            # msgspec takes half a surrogate pair near the end of a record for a record cut short.
            half_pair = re.search(rb"(?i)\\ud[89ab]..(?!\\ud[c-f])", value)
            return Outcome.BAD_TEXT if half_pair or re.search("(?i)utf-8|surrogate", str(error)) else Outcome.BAD_JSON


def checked_values(values: pa.Array) -> list[Any]:
    """Each value as bytes, or the Outcome of one that is not to be decoded."""
    if not values.null_count and pc.binary_length(values).to_numpy().max(initial=0) <= MAX_RECORD_BYTES:
        return values.to_numpy(zero_copy_only=False).tolist()
    return [
        Outcome.NULL_VALUE if value is None else Outcome.TOO_LARGE if len(value) > MAX_RECORD_BYTES else value
        for value in values.to_pylist()
    ]


def document_reader(settings: EventSettings) -> Callable[[bytes], Any]:
    """A function from a record's bytes to JSON as bytes, or to dicts and lists. It may raise RejectedError."""
    if sum(map(bool, (settings.parser, settings.schema_registry, settings.schema_file))) > 1:
        raise UserError("Give only one of --parser, --schema-registry and --schema-file.")
    if settings.parser:
        return _guarded(_imported(settings.parser))
    if settings.schema_registry or settings.schema_file:
        from streaming.events.schemas.readers import schema_reader  # Only those who use a schema need its libraries.

        read = schema_reader(settings)
        return lambda value: _json_in(value) or read(value)
    return _unframed


def _is_framed_object(value: Any) -> bool:
    return type(value) is bytes and value[0 : FRAME_BYTES + 1 : FRAME_BYTES] == b"\0{"


def _unframed(value: bytes) -> bytes:
    if not (value.startswith(b"\0") and len(value) > FRAME_BYTES):
        return value.removeprefix(codecs.BOM_UTF8)
    if value.startswith((b"{", b"["), FRAME_BYTES) or _json_in(value):
        return value[FRAME_BYTES:]
    raise RejectedError(Outcome.NEEDS_SCHEMA, f"its schema id is {int.from_bytes(value[1:FRAME_BYTES])}")


def _json_in(value: bytes) -> bytes | None:
    """The JSON object or array that a record holds, framed or not."""
    body = value[FRAME_BYTES:] if value.startswith(b"\0") else value
    if body.lstrip().startswith((b"{", b"[")):
        with suppress(*JSON_ERRORS):
            msgspec.json.decode(body, type=msgspec.Raw)
            return body
    return None


def _imported(name: str) -> Callable[[bytes], Any]:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # Last, so that a file here cannot hide an installed package.
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise UserError(
            f"Cannot load --parser {name}: {type(error).__name__}: {error}. Give MODULE:FUNCTION, with the module in "
            "the current folder or on PYTHONPATH, and in --py-files on a cluster."
        ) from error
    if not callable(function):
        raise UserError(f"--parser {name} is no function. Give MODULE:FUNCTION.")
    return function


def _guarded(function: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    def read(value: bytes) -> Any:
        try:
            events = function(value)
            if isinstance(events, (dict, bytes, str)):
                return events
            return [] if events is None else list(islice(events, MAX_EVENTS + 1))
        except (Exception, SystemExit) as error:
            raise RejectedError(Outcome.PARSER_ERROR, f"{type(error).__name__}: {error}") from error

    return read
