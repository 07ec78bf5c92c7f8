"""How far each shard's profiles reach into Kafka.

Each shard has a progress key: a hash that lives and rolls back with the shard's profiles. It says that, for some slots,
everything of each source before an offset is applied. It names slots, not nodes, so it stays true after resharding.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from redis import RedisCluster

from interests.profiles.keys import Keys
from interests.profiles.profile import epoch_ms
from streaming.store.shards import Shard, shards_of, slot_tags

SLOTS_FIELD = "slots"
# These only rise and must roll back with the profiles, so they are stored as if they were offsets.
EPOCH = "epoch"
"""The id of the last rebuild."""
NEWEST = "newest@"
"""Before a source's name: the timestamp of its newest record so far."""
COPIED_UNTIL = "copied-until@"
"""Before a source's name: the timestamp up to which its records were counted from another topic."""
ERASURE_LOGS = ("-erased-users", "-erasures")
"""How the name of an erasure log ends, now and in format 1. Their offsets are kept here too."""


class ShardProgress(NamedTuple):
    slots: int
    offsets: dict[str, int]


class Progress:
    """The progress keys as found now. `offsets` is what each of today's shards is known to hold."""

    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys = client, keys
        self._shards = shards_of(client)
        self._found = self._find()
        self.offsets = [_covered(shard.slots, list(self._found.values())) for shard in self._shards]
        self.sources = sorted({source for found in self._found.values() for source in found.offsets})
        self.epoch = max((found.offsets.get(EPOCH, 0) for found in self._found.values()), default=0)

    def applied(self, source: str) -> int | None:
        """The offset before which every shard holds a source; None if one knows nothing of it."""
        known = [offsets[source] for offsets in self.offsets if source in offsets]
        return min(known) if len(known) == len(self.offsets) else None

    def last_heartbeat(self) -> int:
        status = self._client.get(self._keys.status)
        return msgspec.json.decode(status)["at"] if status else epoch_ms()

    def settle(self, floors: Mapping[str, int], ceilings: Mapping[str, int]) -> list[str]:
        """Leave one progress key on each shard, with its offsets brought within bounds, and return their keys."""
        kept = []
        for shard, known in zip(self._shards, self.offsets, strict=True):
            key = next(filter(shard.holds, self._found), None) or self._keys.progress(shard.free_tag())
            offsets = known | {source: max(known.get(source, floor), floor) for source, floor in floors.items()}
            offsets |= {source: ceiling for source, ceiling in ceilings.items() if offsets[source] > ceiling}
            before = self._found.get(key, ShardProgress(0, {}))
            # Only what differs is written: another copy of the job may have moved on meanwhile.
            changed = {source: offset for source, offset in offsets.items() if before.offsets.get(source) != offset}
            pipeline = shard.redis.pipeline()
            for source in before.offsets.keys() - offsets.keys():
                pipeline.hdel(key, source)
            pipeline.hset(key, mapping={SLOTS_FIELD: f"{before.slots | shard.slots:x}", **changed})
            pipeline.execute()
            kept.append(key)
        record_slots(kept, self._shards)
        for key in self._found.keys() - kept:
            self._client.delete(key)
        return kept

    def _find(self) -> dict[str, ShardProgress]:
        # A progress key travels with its slot, so in a Cluster it could be in any.
        tags = sorted(slot_tags().values()) if isinstance(self._client, RedisCluster) else [0]
        keys = list(map(self._keys.progress, tags))
        pipeline = self._client.pipeline(transaction=False)
        for key in keys:
            pipeline.hgetall(key)
        found = {}
        for key, fields in zip(keys, pipeline.execute(), strict=True):
            if slots := fields.pop(SLOTS_FIELD.encode(), None):
                found[key] = ShardProgress(
                    int(slots, 16), {name.decode(): int(offset) for name, offset in fields.items()}
                )
        return found


def holds_searches(source: str) -> bool:
    """Whether it is a partition of a search topic, as `TOPIC/ID/NUMBER`."""
    topic, *rest = source.split("/")
    return len(rest) == 2 and "@" not in topic and not topic.endswith(ERASURE_LOGS)


def record_slots(progress_keys: Sequence[str], shards: Sequence[Shard]) -> None:
    """Let each progress key name the slots that its shard owns now. Gains come first, so no slot is ever uncovered."""
    for keep_old in (True, False):
        for progress_key, shard in zip(progress_keys, shards, strict=True):
            if old := shard.redis.hget(progress_key, SLOTS_FIELD):
                shard.redis.hset(progress_key, SLOTS_FIELD, f"{shard.slots | (int(old, 16) if keep_old else 0):x}")


def _covered(slots: int, entries: list[ShardProgress]) -> dict[str, int]:
    """For each source, the highest offset that entries vouch for in every one of these slots."""
    entries = [entry for entry in entries if entry.slots & slots]
    covered = {}
    for source in {source for entry in entries for source in entry.offsets}:
        uncovered = slots
        offers = ((entry.offsets[source], entry.slots) for entry in entries if source in entry.offsets)
        for offset, its_slots in sorted(offers, reverse=True):
            if not (uncovered := uncovered & ~its_slots):
                covered[source] = offset
                break
    return covered
