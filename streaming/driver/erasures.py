"""Erasures, kept in a compacted Kafka topic so that they outlive Redis's data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from interests.profiles.keys import Keys
from interests.settings import KafkaSettings
from streaming.kafka.brokers import Brokers, Partition
from streaming.pipeline.writer import ProfileWriter
from streaming.store.metadata import Metadata

AT_ONCE = 1_000


class Erasure(NamedTuple):
    user: str
    time: int
    offset: int = -1


class Erasures:
    def __init__(self, client: Any, keys: Keys, brokers: Brokers) -> None:
        self._client, self._keys, self._brokers = client, keys, brokers
        self.topic = f"{keys.prefix.replace(':', '.')}-erasures"

    def create_topic(self) -> None:
        self._brokers.create(self.topic, {"cleanup.policy": "compact"})
        self.partitions = self._brokers.partitions([self.topic])

    def record(self) -> None:
        """Move to Kafka the erasures that so far only Redis knows."""
        while members := self._client.srandmember(self._keys.erasures, AT_ONCE):
            waiting = sorted(map(_queued, members), key=lambda erasure: erasure.time)  # Compaction keeps the last.
            records = ({"key": e.user.encode(), "value": msgspec.json.encode({"erased_at": e.time})} for e in waiting)
            self._brokers.write(self.topic, records)
            self._client.srem(self._keys.erasures, *members)

    def waiting(self) -> list[Erasure]:
        return [_queued(member) for member in self._client.sscan_iter(self._keys.erasures)]

    def recorded(self, partition: Partition, start: int, end: int) -> Iterator[Erasure]:
        for record in self._brokers.read(partition, start, end):
            if record.value:
                yield Erasure(record.key.decode(), msgspec.json.decode(record.value)["erased_at"], record.offset)

    def apply(self, writer: ProfileWriter, starts: dict[str, int], ends: dict[str, int]) -> dict[str, int]:
        """Erase whoever the records between these offsets name. Returns the offsets reached."""
        behind = [partition for partition in self.partitions if starts[partition.source] < ends[partition.source]]
        for partition in behind:
            source, store = partition.source, writer.store
            erasures, transaction = self.recorded(partition, starts[source], ends[source]), store.begin([source])
            while some := list(islice(erasures, AT_ONCE)):
                # A shard that applied an erasure long ago may since have let the tombstone expire and begun anew.
                applied = np.array(transaction.applied[source])[store.owners([self._keys.user(e.user) for e in some])]
                writer.erase(
                    transaction, newest_times(e for e, at in zip(some, applied, strict=True) if e.offset >= at)
                )
            transaction.commit({source: ends[source]})
        return {partition.source: ends[partition.source] for partition in behind}


def brokers_for(client: Any, keys: Keys, settings: KafkaSettings) -> Brokers | None:
    """The Kafka that the user named, or else the one that the stream last used."""
    if settings.kafka != KafkaSettings.kafka:
        return Brokers(settings)
    address = Metadata(client, keys).read().get("kafka")
    return Brokers(replace(settings, kafka=address)) if address else None


def newest_times(erasures: Iterable[Erasure]) -> dict[str, int]:
    return {erasure.user: erasure.time for erasure in sorted(erasures, key=lambda erasure: erasure.time)}


def _queued(member: bytes) -> Erasure:
    time, _, user = member.decode().partition(":")
    return Erasure(user, int(time))
