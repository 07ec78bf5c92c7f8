"""Erasures, kept in a compacted Kafka topic so that they outlive Redis's data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from interests.profiles.keys import Keys
from interests.profiles.profile import TOMBSTONE_TTL_MS, tombstone
from interests.settings import KafkaSettings
from streaming.kafka.brokers import Brokers, Partition
from streaming.pipeline.merge import erasure_times
from streaming.pipeline.state import Codec
from streaming.store.metadata import Metadata
from streaming.store.transaction import Store, Transaction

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

    def enforce(self, store: Store, codec: Codec, partition: Partition, start: int, end: int) -> None:
        """Erase whoever these records name, unless their profile already began after the erasure."""
        erasures = self.recorded(partition, start, end)
        write = Transaction(store, [partition.source])
        while some := list(islice(erasures, AT_ONCE)):
            # A shard that applied an erasure long ago may since have let the tombstone expire and begun anew.
            applied = np.array(write.applied[partition.source])[store.owners([self._keys.user(e.user) for e in some])]
            self._erase(write, codec, (e for e, offset in zip(some, applied, strict=True) if e.offset >= offset))
        write.commit({partition.source: end})

    def _erase(self, write: Transaction, codec: Codec, erasures: Iterable[Erasure]) -> None:
        newest = newest_times(erasures)
        times = np.array(list(newest.values()))

        def change(rows: np.ndarray, old: list[bytes | None]) -> tuple[np.ndarray, list[bytes]]:
            stale = np.flatnonzero(erasure_times(codec.decode(old)) < times[rows])
            return stale, [tombstone(time) for time in times[rows][stale].tolist()]

        write.update([self._keys.user(user) for user in newest], change, TOMBSTONE_TTL_MS)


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
