"""A worker's job: Kafka records, in Arrow batches, to profiles in Redis."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from kafka.errors import KafkaError
from redis.exceptions import NoPermissionError, ResponseError

from interests.errors import RetryableError
from interests.profiles.connection import REDIS_ERRORS
from interests.profiles.profile import epoch_ms
from streaming.events.parser import FATES, FILTERED, MAX_RECORD_BYTES, SEARCH, EventParser, EventSettings
from streaming.kafka.brokers import Brokers, MissingTopicError, Partition
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.store.metadata import Metadata
from streaming.store.transaction import Transaction

CHUNK_BYTES = 64 << 20


@dataclass(frozen=True)
class Plan:
    """All that workers need, sent once for each run."""

    config: WriterConfig
    events: EventSettings
    brokers: Brokers
    partitions: list[Partition]
    dead_letter_topic: str | None


@dataclass
class Report:
    """What one task did."""

    batch: int
    began: int = field(default_factory=epoch_ms)
    ended: int = 0
    tally: Counter[str] = field(default_factory=Counter)
    reached: dict[str, int] = field(default_factory=dict)


@dataclass
class _Chunk:
    """Parsed searches that wait to be written together: the more, the fewer writes for each user."""

    parts: list[pa.RecordBatch] = field(default_factory=list)
    rows: int = 0
    size: int = 0
    first: dict[Partition, int] = field(default_factory=dict)
    end: dict[Partition, int] = field(default_factory=dict)


@contextmanager
def _transient_errors_retried() -> Iterator[None]:
    try:
        yield
    except (*REDIS_ERRORS, KafkaError, MissingTopicError) as error:
        if type(error) in (ResponseError, NoPermissionError):  # Not known to be transient.
            raise
        raise RetryableError(f"{type(error).__name__}: {error}") from None


class Worker:
    """One for each process and run: the model is loaded, and connections are made, once."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._parser = EventParser(plan.events)
        self._sources = [partition.source for partition in plan.partitions]
        with _transient_errors_retried():
            self._writer = ProfileWriter(plan.config)
        self._metadata = Metadata(self._writer.store.client, plan.config.keys)

    @_transient_errors_retried()
    def process(self, batches: Iterable[pa.RecordBatch], report: Report) -> None:
        chunk = _Chunk()
        for records in _by_partition(batches):
            partition = self.plan.partitions[records["source"][0].as_py()]
            # Keyed partitions share no users, so a chunk of some size gains nothing from the next one.
            room = self._writer.chunk_rows // (1 if partition in chunk.first else 4)
            if chunk.rows >= room or chunk.size >= CHUNK_BYTES:
                self._write(chunk, report)
                chunk = _Chunk()
            searches = self._parse(records, partition, report.tally)
            chunk.parts.append(searches)
            chunk.rows += len(searches)
            chunk.size += searches.get_total_buffer_size()
            chunk.first.setdefault(partition, records["offset"][0].as_py())
            chunk.end[partition] = records["offset"][-1].as_py() + 1
        if chunk.parts:
            self._write(chunk, report)
        report.ended = epoch_ms()

    def close(self) -> None:
        self.plan.brokers.close()
        self._writer.store.client.close()

    def _parse(self, records: pa.RecordBatch, partition: Partition, tally: Counter[str]) -> pa.RecordBatch:
        events = self._parser.parse(records["value"], records["key"], records["record_time"].to_numpy())
        tally.update(events.tally)
        if self.plan.dead_letter_topic and (rejected := events.fates > FILTERED).any():
            letters = _dead_letters(records.filter(rejected), events.fates[rejected], partition)
            self.plan.brokers.write(self.plan.dead_letter_topic, letters)
        searches = pa.record_batch(events.columns | {"source": records["source"], "offset": records["offset"]})
        return searches.filter(events.fates == SEARCH) if events.fates.any() else searches

    def _write(self, chunk: _Chunk, report: Report) -> None:
        """Raises rather than write anything that does not follow on from what Redis holds."""
        brokers = self.plan.brokers
        # Asked after the reading: if the topic is still the same one, so were the records.
        if not chunk.first.keys() <= set(brokers.partitions({partition.topic for partition in chunk.first})):
            raise RetryableError("a topic was recreated")
        transaction = Transaction(self._writer.store, [partition.source for partition in chunk.first])
        for partition, first in chunk.first.items():
            applied = min(transaction.applied[partition.source])
            # Transactions and compaction leave holes among offsets; only Kafka can tell one from a loss.
            if applied < first and (applied < 0 or next(brokers.read(partition, applied, first), None)):
                raise RetryableError(f"Redis has lost searches from {partition}")

        searches = pa.Table.from_batches(chunk.parts)
        if len(searches):
            times = searches["time"].to_numpy()
            if (early := times < self._metadata.cutoff_for_stream(int(times.min()))).any():
                report.tally["noted:before_cutoff"] += int(early.sum())
                searches = searches.filter(~early)
            report.tally.update(self._writer.apply(transaction, searches, self._sources))
        reached = {partition.source: end for partition, end in chunk.end.items()}
        transaction.commit(reached)
        report.reached |= reached


def _by_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for records in batches:
        sources = records["source"].to_numpy()
        starts = np.flatnonzero(np.diff(sources, prepend=-1)).tolist()
        yield from (records[start:end] for start, end in pairwise([*starts, len(records)]))


def _dead_letters(records: pa.RecordBatch, fates: np.ndarray, partition: Partition) -> Iterator[dict[str, Any]]:
    columns = (records[name].to_pylist() for name in ("key", "value", "offset"))
    for key, value, offset, fate in zip(*columns, fates, strict=True):
        headers = {"reason": FATES[fate], "topic": partition.topic, "partition": partition.number, "offset": offset}
        yield {
            "key": key,
            "value": (value or b"")[:MAX_RECORD_BYTES],
            "headers": [(name, str(text).encode()) for name, text in headers.items()],
        }
