"""Read and erase profiles from Python. Needs no Spark, Java or NumPy."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

import msgspec
from redis import RedisCluster

from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from interests.profiles.profile import TOMBSTONE_TTL_MS, Profile, epoch_ms, tombstone
from interests.profiles.status import Status

User = str | int
KEYS_PER_COMMAND = 500  # More would keep other readers waiting.
_decode = msgspec.json.Decoder(Profile).decode


class Client:
    """Safe to share between threads. An unknown, expired or erased user reads as None."""

    def __init__(self, url: str = "redis://localhost:6379", prefix: str = "interests", password: str | None = None):
        self._keys = Keys(prefix)
        self._redis = connect(url, password)

    def get(self, user: User) -> Profile | None:
        return _profile(self._redis.get(self._keys.user(user)))

    def get_many(self, users: Iterable[User]) -> list[Profile | None]:
        """Profiles in the order asked, in one round trip to each shard."""
        keys = [self._keys.user(user) for user in _several(users)]
        pipeline = self._redis.pipeline(transaction=False)
        if isinstance(self._redis, RedisCluster):
            for key in keys:
                pipeline.get(key)
            return [_profile(value) for value in pipeline.execute()]
        for start in range(0, len(keys), KEYS_PER_COMMAND):
            pipeline.mget(keys[start : start + KEYS_PER_COMMAND])
        return [_profile(value) for values in pipeline.execute() for value in values]

    def forget(self, users: Iterable[User]) -> None:
        """Erase every search up to now. The stream copies that to Kafka within seconds, or at its next start."""
        users = _several(users)
        pipeline = self._redis.pipeline(transaction=False)
        for user, profile in zip(users, self.get_many(users), strict=True):
            # A producer's clock may run ahead of ours.
            erased_at = max(epoch_ms(), profile.updated_at if profile else 0)
            pipeline.sadd(self._keys.erasures, f"{erased_at}:{user}")
            pipeline.set(self._keys.user(user), tombstone(erased_at), px=TOMBSTONE_TTL_MS)
        pipeline.execute()

    def scan(self) -> Iterator[list[tuple[str, Profile]]]:
        """Every profile, in small batches. As with SCAN, a user may come twice."""
        keys = self._redis.scan_iter(match=f"{self._keys.users}*", count=KEYS_PER_COMMAND)
        while users := [key.decode().removeprefix(self._keys.users) for key in islice(keys, KEYS_PER_COMMAND)]:
            yield [(user, profile) for user, profile in zip(users, self.get_many(users), strict=True) if profile]

    def status(self) -> Status | None:
        """The stream's last heartbeat, or None if no stream has run under this prefix."""
        value = self._redis.get(self._keys.status)
        return msgspec.json.decode(value, type=Status) if value else None

    def close(self) -> None:
        self._redis.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio: each call runs on the loop's thread pool."""

    def __init__(self, url: str = "redis://localhost:6379", prefix: str = "interests", password: str | None = None):
        self._client = Client(url, prefix, password)

    async def get(self, user: User) -> Profile | None:
        return await asyncio.to_thread(self._client.get, user)

    async def get_many(self, users: Iterable[User]) -> list[Profile | None]:
        return await asyncio.to_thread(self._client.get_many, users)

    async def forget(self, users: Iterable[User]) -> None:
        await asyncio.to_thread(self._client.forget, users)

    async def status(self) -> Status | None:
        return await asyncio.to_thread(self._client.status)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._client.close()


def _profile(value: bytes | None) -> Profile | None:
    profile = _decode(value) if value else None
    return profile if profile and profile.searches else None


def _several(users: Iterable[User]) -> list[User]:
    if isinstance(users, str):  # It would be taken letter by letter.
        raise TypeError(f"Pass a list of users, such as [{users!r}].")
    return list(users)
