"""Avro and Protobuf records to dicts and lists, by a schema from a registry or a file."""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from interests.errors import UserError
from streaming.events.decoding import FRAME_BYTES
from streaming.events.outcomes import Outcome, RejectedError
from streaming.events.schemas.registry import Registry, Schema
from streaming.events.settings import EventSettings

Reader = Callable[[bytes, bool], Any]
"""Takes a record's bytes after any frame, and whether there was a frame."""

UNKNOWN_SECONDS = 5
"""How long an id is taken to be unknown, or its schema unusable, before the registry is asked again."""
COMPILE_SECONDS = 60


def schema_reader(settings: EventSettings) -> Callable[[bytes], Any]:
    try:
        import fastavro  # noqa: F401
        import google.type  # noqa: F401
        import grpc_tools  # noqa: F401
    except ImportError as error:
        raise UserError("Avro and Protobuf need an extra: pip install 'query-interests[schemas]'") from error
    return _FromRegistry(settings).read if settings.schema_registry else _FromFile(settings).read


class _FromRegistry:
    """Each record is read with the schema that wrote it, so schemas may change freely."""

    def __init__(self, settings: EventSettings) -> None:
        self._registry = Registry(settings)
        self._readers: dict[int, Reader] = {}
        self._unknown: dict[int, tuple[float, str]] = {}

    def read(self, value: bytes) -> Any:
        if not _is_framed(value):
            return value  # Whatever is wrong with it as JSON is the best reason to give.
        number = int.from_bytes(value[1:FRAME_BYTES])
        return _decoded(self._readers.get(number) or self._fetched(number), value[FRAME_BYTES:], framed=True)

    def _fetched(self, number: int) -> Reader:
        now = time.monotonic()
        self._unknown = {one: known for one, known in self._unknown.items() if known[0] > now}
        if number not in self._unknown:
            try:
                return self._readers.setdefault(number, _compiled(self._registry.schema(number)))
            except (LookupError, ValueError) as error:
                self._unknown[number] = now + UNKNOWN_SECONDS, f"schema {number}: {error}"
        raise RejectedError(Outcome.UNKNOWN_SCHEMA, self._unknown[number][1])


class _FromFile:
    def __init__(self, settings: EventSettings) -> None:
        text, path = settings.schema_text, Path(settings.schema_file or "")
        kind = "AVRO" if text.lstrip().startswith(("{", "[")) else "PROTOBUF"
        try:
            self._reader = _compiled(Schema(kind, text, {}), path.parent)
        except ValueError as error:
            raise UserError(f"--schema-file {path} is no Avro or Protobuf schema: {error}") from error

    def read(self, value: bytes) -> Any:
        if _is_framed(value):
            with suppress(RejectedError):  # Avro with no frame may begin with a zero byte too.
                return _decoded(self._reader, value[FRAME_BYTES:], framed=True)
        return _decoded(self._reader, value, framed=False)


def _is_framed(value: bytes) -> bool:
    return value.startswith(b"\0") and len(value) >= FRAME_BYTES


def _decoded(reader: Reader, body: bytes, framed: bool) -> Any:
    try:
        return reader(body, framed)
    except Exception as error:  # On wrong bytes, the decoders raise anything from EOFError to MemoryError.
        raise RejectedError(Outcome.SCHEMA_MISMATCH, f"{type(error).__name__}: {error}") from error


def _compiled(schema: Schema, folder: Path | None = None) -> Reader:
    """Raises ValueError if the schema is not valid."""
    if schema.kind == "AVRO":
        return _avro(schema)
    return _protobuf(schema, folder) if schema.kind == "PROTOBUF" else lambda body, framed: body


def _avro(schema: Schema) -> Reader:
    import fastavro

    named: dict[str, Any] = {}
    try:
        for text in (*schema.references.values(), schema.text):
            parsed = fastavro.parse_schema(json.loads(text), named)
    except Exception as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error

    def read(body: bytes, framed: bool) -> Any:
        stream = io.BytesIO(body)
        record = fastavro.schemaless_reader(stream, parsed)
        if stream.tell() < len(body):
            raise ValueError("bytes are left over")
        return record

    return read


def _protobuf(schema: Schema, folder: Path | None) -> Reader:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(_run_protoc(schema, folder)).file:
        pool.Add(file)

    @cache
    def message_class(indexes: tuple[int, ...]) -> Any:
        messages, names = file.message_type, [file.package] if file.package else []
        for index in indexes:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))

    def read(body: bytes, framed: bool) -> Any:
        # The frame ends with the message's place in its file: a count, then that many indexes, each doubled.
        count = body[0] // 2 if framed else 0
        indexes = tuple(byte // 2 for byte in body[1 : 1 + count])
        if any(index >= 64 for index in indexes):
            raise ValueError("only the first 64 messages of a file or message can be read")
        return _as_dict(message_class(indexes or (0,)).FromString(body[framed + count :]))

    return read


def _run_protoc(schema: Schema, folder: Path | None) -> bytes:
    """The compiled files, each after those that it imports."""
    from google.type import date_pb2

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        for name, text in (schema.references | {"record-schema.proto": schema.text}).items():
            if not (path := (root / name).resolve()).is_relative_to(root):
                raise ValueError(f"it imports {name!r}, which is no relative path")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        # A registry does not serve Confluent's and Google's common types, which any schema may import.
        common = Path(__file__).with_name("imports"), Path(date_pb2.__file__).parents[2]
        includes = [f"-I{one.resolve()}" for one in (root, folder, *common) if one and one.is_dir()]
        options = [*includes, "--include_imports", f"--descriptor_set_out={root / 'compiled'}", "record-schema.proto"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=COMPILE_SECONDS)
        if done.returncode:
            raise ValueError(done.stderr.strip()[:500])
        return (root / "compiled").read_bytes()


def _as_dict(message: Any) -> Any:
    """Protobuf does not write default values. A default text or number is read as absent, not as user 0 or time 0."""
    descriptor = message.DESCRIPTOR
    if descriptor.file.package == "google.protobuf":  # Timestamp, Struct and the wrappers of plain values.
        from google.protobuf.json_format import MessageToDict

        return MessageToDict(message)
    found = dict(_defaults(descriptor))
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = field.message_type.fields_by_name["value"]
            found[field.name] = {str(key): _plain(values, value[key]) for key in value}
        else:
            found[field.name] = [_plain(field, one) for one in value] if field.is_repeated else _plain(field, value)
    return found


@cache
def _defaults(descriptor: Any) -> dict[str, Any]:
    """Of the fields that --only may test: enums and truth values."""
    fields = (one for one in descriptor.fields if not one.is_repeated and not one.has_presence)
    return {one.name: _plain(one, one.default_value) for one in fields if one.type in (one.TYPE_ENUM, one.TYPE_BOOL)}


def _plain(field: Any, value: Any) -> Any:
    if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
        return known.name
    return _as_dict(value) if field.message_type else value
