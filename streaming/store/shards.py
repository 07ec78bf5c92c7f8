"""The primaries behind a Redis client, and which keys each one holds."""

from collections import defaultdict
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from redis import RedisCluster, ResponseError
from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS
from redis.crc import key_slot

from streaming.store.packing import pack

EVERY_SLOT = (1 << SLOTS) - 1


class Shard(NamedTuple):
    redis: Any
    slots: int
    """A bit for each Cluster slot that it owns."""
    one_slot: bool
    """Whether one command may name any of its keys together, as it may outside a Cluster."""

    def slot_mask(self) -> np.ndarray:
        return np.unpackbits(np.frombuffer(self.slots.to_bytes(SLOTS // 8, "little"), np.uint8), bitorder="little")

    def holds(self, key: str) -> bool:
        return bool(self.slots >> key_slot(key.encode()) & 1)

    def pipelined(self, commands: list[Any]) -> list[Any]:
        """Each command's answer or error, in one round trip. redis-py's pipeline inspects each argument three times."""
        pool, answers = self.redis.connection_pool, []
        connection = pool.get_connection()
        try:
            connection.send_packed_command([pack(commands)])
            for _ in commands:
                try:
                    answers.append(connection.read_response())
                except ResponseError as error:
                    answers.append(error)
            return answers
        finally:
            if len(answers) < len(commands):  # Or the next user of the connection would get the rest.
                connection.disconnect()
            pool.release(connection)

    def free_tag(self) -> int:
        """A hash tag that lands here, mid-way through the slots: resharding takes them from the ends."""
        if self.slots == EVERY_SLOT:
            return 0
        owned = np.flatnonzero(self.slot_mask())
        return slot_tags()[owned[len(owned) // 2]]


def shards_of(client: Any) -> list[Shard]:
    """The shards as they are now: a Cluster is asked again."""
    if not isinstance(client, RedisCluster):
        return [Shard(client, EVERY_SLOT, one_slot=True)]
    client.nodes_manager.initialize()
    slots: dict[str, int] = defaultdict(int)
    for slot, (primary, *_) in client.nodes_manager.slots_cache.items():
        slots[primary.name] |= 1 << slot
    nodes = ((client.get_node(node_name=name), owned) for name, owned in slots.items())
    return [Shard(client.get_redis_connection(node), owned, one_slot=False) for node, owned in nodes]


@cache
def slot_tags() -> dict[int, int]:
    """For each slot, the smallest number that hashes to it."""
    tags: dict[int, int] = {}
    numbers = count()
    while len(tags) < SLOTS:
        number = next(numbers)
        tags.setdefault(key_slot(b"%d" % number), number)
    return tags
