"""Whether the logs and Kafka still hold every search that the profiles were built from."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from statistics import median_low
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streaming.backfill import loads
from streaming.backfill.summary import LogSummary
from streaming.events.parser import EventParser
from streaming.kafka.brokers import Brokers, Partition
from streaming.store.cutoff import HOUR_MS, Hour
from streaming.store.progress import Progress, holds_searches

SAMPLED_RECORDS = 5


class Deleted(NamedTuple):
    """What the profiles hold from Kafka, and Kafka no longer does."""

    ranges: list[str]
    until: float
    """The time of the searches from which on Kafka has them all."""
    origins: dict[str, int]
    """For each source, the first offset that a rebuild can read."""


def deleted_from_kafka(
    progress: Progress, origins: Mapping[str, int], brokers: Brokers, partitions: list[Partition], parser: EventParser
) -> Deleted:
    earliest, latest, read = brokers.earliest(partitions), brokers.latest(partitions), {p.source: p for p in partitions}
    ranges, until, readable = [], 0.0, dict(earliest)
    for source in filter(holds_searches, progress.sources):
        applied = max(offsets.get(source, 0) for offsets in progress.offsets)
        first, end = origins.get(source, 0), min(applied, readable.setdefault(source, applied))
        if first < end:
            topic, _, number = source.split("/")
            ranges.append(f"{topic}-{number}, offsets {first} to {end - 1}")
            kept = source in read and _first_time(brokers, read[source], earliest[source], latest[source], parser)
            until = max(until, kept or float("inf"))
    return Deleted(ranges, until, readable)


def losses(
    deleted: Deleted, streamed: Sequence[Hour], metadata: Mapping[str, str], summaries: Sequence[LogSummary]
) -> list[str]:
    """What a rebuild from these logs would lose, in words."""
    spans = [summary.span for summary in summaries if summary.span]

    def in_logs(time: float) -> bool:
        return any(first <= time <= last for first, last in spans)

    found, cutoff = [], int(metadata.get("cutoff", 0))
    for load in loads.stored(metadata).values():
        for name, (first, last) in zip(load.files.values(), load.spans, strict=True):
            if first < cutoff and not (in_logs(first) and in_logs(min(last, cutoff - 1))):
                found.append(f"the backfill of {name}, from {_shown(first)} to {_shown(last)}")
    if deleted.ranges:
        times = [time for hour in streamed for time in (hour.first, hour.last) if time < deleted.until]
        if "oldest" in metadata:  # Format 1 kept only the stream's start.
            end = min(deleted.until, streamed[0].first if streamed else deleted.until)
            times += [int(metadata["oldest"]), *[int(end) - HOUR_MS] * (end < float("inf"))]
        if (missing := [time for time in times if not in_logs(time)]) or not spans:
            when = f", with searches from {_shown(min(missing))} to {_shown(max(missing))}" if missing else ""
            found.append(f"what Kafka has deleted ({'; '.join(deleted.ranges)}){when}")
    return found


def _first_time(brokers: Brokers, partition: Partition, start: int, end: int, parser: EventParser) -> int | None:
    """About when the first searches that a partition still has were made."""
    records = list(brokers.read(partition, start, min(start + SAMPLED_RECORDS, end))) if start < end else []
    values, keys = (pa.array([getattr(record, name) for record in records], pa.binary()) for name in ("value", "key"))
    found = (
        parser.parse(values, keys, np.array([record.timestamp for record in records], np.int64)) if records else None
    )
    return median_low(found.searches["time"].to_pylist()) if found and len(found.searches) else None


def _shown(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
