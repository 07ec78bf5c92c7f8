"""Reading many users' values in small steps, so that no other reader waits long."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from redis import RedisCluster

from interests.profiles.keys import Keys

KEYS_PER_COMMAND = 500


def read_values(client: Any, keys: Sequence[str]) -> list[bytes | None]:
    """In one round trip to each shard. A key that holds no string reads as None."""
    pipeline, step = client.pipeline(transaction=False), 1 if isinstance(client, RedisCluster) else KEYS_PER_COMMAND
    for start in range(0, len(keys), step):
        pipeline.execute_command("MGET", *keys[start : start + step])
    return [value for values in pipeline.execute() for value in values]


def scan_users(client: Any, keys: Keys, at_once: int = KEYS_PER_COMMAND) -> Iterator[list[str]]:
    """Every user who has a key. As with SCAN, one may come in two batches."""
    found, skip = client.scan_iter(match=f"{keys.users}*", count=KEYS_PER_COMMAND), len(keys.users)
    while users := dict.fromkeys(key[skip:].decode(errors="replace") for key in islice(found, at_once)):
        yield list(users)
