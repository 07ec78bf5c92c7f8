"""Whether a Redis is fit to hold profiles."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisCluster
from redis.exceptions import NoPermissionError, OutOfMemoryError, ResponseError

from interests.errors import RetryableError, UserError
from interests.profiles.connection import address, connect, explained
from interests.profiles.keys import Keys
from interests.settings import RedisSettings
from streaming.store.shards import Shard, shards_of
from streaming.store.transaction import Store

log = logging.getLogger(__name__)


def check_redis(settings: RedisSettings, accept_eviction: bool = False) -> None:
    """Raise a UserError unless every shard answers, takes our scripts and keeps its keys."""
    where = f"Redis at {address(settings.redis)}"
    with explained(settings.redis), connect(settings.redis, settings.password, retries=0) as client:
        for shard in (shards := shards_of(client)):
            shard.redis.ping()
            try:
                info = shard.redis.info()
            except NoPermissionError:
                log.warning("%s does not let this user run INFO, so its eviction policy is unchecked.", where)
                continue
            if int(str(info["redis_version"]).split(".")[0]) < 7:
                raise UserError(f"{where} is version {info['redis_version']}; use Redis 7 or later, or Valkey.")
            if info.get("cluster_enabled") and not isinstance(client, RedisCluster):
                raise UserError(f"{where} is a Cluster node. Begin the URL with redis+cluster:// instead.")
            if info["role"] != "master":
                raise UserError(f"{where} is a replica. Give the primary's address, or a redis+sentinel:// URL.")
        if not accept_eviction:
            check_eviction(shards)
        try:
            keys = Keys(settings.prefix)
            store = Store(client, [keys.progress(shard.free_tag()) for shard in shards], epoch=sys.maxsize)
            store.try_script([keys.user(number) for number in range(10 * len(shards))])
        except OutOfMemoryError:
            raise
        except (ResponseError, RetryableError) as error:
            raise UserError(
                f"{where} refuses the script that writes profiles: {error}. It needs EVAL with keys in many slots, "
                "which a proxy or a serverless service does not allow. Name the servers themselves."
            ) from error


def check_eviction(shards: Sequence[Shard]) -> None:
    """A restart or a failover can bring another policy, so the stream asks every second."""
    for shard in shards:
        with suppress(NoPermissionError):
            if (policy := shard.redis.info("memory")["maxmemory_policy"]) != "noeviction":
                lost = shard.redis.info("stats")["evicted_keys"]
                raise UserError(
                    f"Redis evicts keys (maxmemory-policy {policy}), so profiles could vanish unseen. "
                    "Run CONFIG SET maxmemory-policy noeviction, or pass --accept-eviction."
                    + f" It has evicted {lost:,} keys; `interests rebuild` restores the profiles."
                    * bool(lost)
                )
