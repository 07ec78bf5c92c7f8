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
    """What the profiles should hold from Kafka, and Kafka no longer does."""

    ranges: list[str]
    until: int
    """Kafka still has all that it received from this time on."""
    unseen: bool
    """Whether Redis lacks some of them too, and so does not know their times."""
    origins: dict[str, int]
    """For each source, the first offset that a rebuild can read."""


def deleted_from_kafka(
    progress: Progress,
    origins: Mapping[str, int],
    reached: Mapping[str, int],
    brokers: Brokers,
    partitions: list[Partition],
) -> Deleted:
    """`reached` is the checkpoint's, which also knows what Redis has lost."""
    earliest, latest, read = brokers.earliest(partitions), brokers.latest(partitions), {p.source: p for p in partitions}
    ranges, firsts, unseen, readable = [], [], False, dict(earliest)
    for source in filter(holds_searches, sorted({*progress.sources, *reached})):
        applied = max(offsets.get(source, 0) for offsets in progress.offsets)
        first, end = origins.get(source, 0), readable.setdefault(source, max(applied, reached.get(source, 0)))
        if first < end:
            topic, _, number = source.split("/")
            ranges.append(f"{topic}-{number}, offsets {first} to {end - 1}")
            kept = source in read and _first_received(brokers, read[source], earliest[source], latest[source])
            firsts.append(kept or epoch_ms())
            unseen |= applied < end
    # Partitions that were trimmed together still begin a moment apart.
    until = max(min(firsts), max(firsts) - 60_000) if firsts else 0
    return Deleted(ranges, until, unseen, readable)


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
        # Where the hours are not known, the logs must reach up to Kafka. Format 1 kept only the stream's start.
        reach = deleted.until if deleted.unseen else 0
        if "oldest" in metadata:
            times.append(int(metadata["oldest"]))
            reach = max(reach, min([deleted.until, *(hour.first for hour in streamed[:1])]))
        if not any(last >= reach - HOUR_MS for _, last in spans) and reach:
            times.append(reach - HOUR_MS)
        if (missing := [time for time in times if not (in_logs(time) and time // HOUR_MS in hours)]) or not spans:
            when = f", with searches from {_shown(min(missing))} to {_shown(max(missing))}" if missing else ""
            found.append(f"what Kafka has deleted ({'; '.join(deleted.ranges)}){when}")
    return found


def _first_received(brokers: Brokers, partition: Partition, start: int, end: int) -> int | None:
    first = next(brokers.read(partition, start, end), None)
    return max(int(record_times_ms(np.array([first.timestamp]), epoch_ms())[0]), 0) if first else None


def _shown(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
