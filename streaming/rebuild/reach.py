"""Whether the logs and Kafka still hold every search that the profiles were built from."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from interests.profiles.profile import epoch_ms
from streaming.backfill import loads
from streaming.backfill.summary import LogSummary
from streaming.events.times import record_times_ms
from streaming.kafka.brokers import Brokers, Partition
from streaming.store.cutoff import HOUR_MS, Hour
from streaming.store.progress import Progress, holds_searches


class Deleted(NamedTuple):
    """What the profiles hold from Kafka, and Kafka no longer does."""

    ranges: list[str]
    until: float
    """Kafka still has all that it received from this time on."""
    origins: dict[str, int]
    """For each source, the first offset that a rebuild can read."""


def deleted_from_kafka(
    progress: Progress, origins: Mapping[str, int], brokers: Brokers, partitions: list[Partition]
) -> Deleted:
    earliest, latest, read = brokers.earliest(partitions), brokers.latest(partitions), {p.source: p for p in partitions}
    ranges, until, readable = [], 0.0, dict(earliest)
    for source in filter(holds_searches, progress.sources):
        applied = max(offsets.get(source, 0) for offsets in progress.offsets)
        first, end = origins.get(source, 0), min(applied, readable.setdefault(source, applied))
        if first < end:
            topic, _, number = source.split("/")
            ranges.append(f"{topic}-{number}, offsets {first} to {end - 1}")
            kept = source in read and _first_received(brokers, read[source], earliest[source], latest[source])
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
        # Two searches of each hour stand for all of it.
        known = [search for hour in streamed for search in (hour.first_received, hour.last_received)]
        times = [time for received, time in known if received < deleted.until]
        hours = {hour for summary in summaries for hour in summary.hours}
        if "oldest" in metadata:  # Format 1 kept only the stream's start, so the logs must reach from there to Kafka.
            end = min(deleted.until, streamed[0].first if streamed else deleted.until)
            times.append(int(metadata["oldest"]))
            if end < float("inf") and not any(last >= end - HOUR_MS for _, last in spans):
                times.append(int(end) - HOUR_MS)
        if (missing := [time for time in times if not (in_logs(time) and time // HOUR_MS in hours)]) or not spans:
            when = f", with searches from {_shown(min(missing))} to {_shown(max(missing))}" if missing else ""
            found.append(f"what Kafka has deleted ({'; '.join(deleted.ranges)}){when}")
    return found


def _first_received(brokers: Brokers, partition: Partition, start: int, end: int) -> int | None:
    first = next(brokers.read(partition, start, end), None)
    return max(int(record_times_ms(np.array([first.timestamp]), epoch_ms())[0]), 0) if first else None


def _shown(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
