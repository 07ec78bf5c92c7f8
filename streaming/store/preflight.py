"""Whether a Redis is fit to hold profiles."""

import logging

from redis import RedisCluster
from redis.exceptions import NoPermissionError

from interests.errors import UserError
from interests.profiles.connection import address, connect, explained
from interests.settings import RedisSettings
from streaming.store.shards import shards_of

log = logging.getLogger(__name__)


def check_redis(settings: RedisSettings, accept_eviction: bool = False) -> None:
    """Raise a UserError unless every shard answers, takes our scripts and keeps its keys."""
    where = f"Redis at {address(settings.redis)}"
    with explained(settings.redis), connect(settings.redis, settings.password, retries=0) as client:
        for shard in shards_of(client):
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
            if info["maxmemory_policy"] != "noeviction" and not accept_eviction:
                raise UserError(
                    f"{where} evicts keys (maxmemory-policy {info['maxmemory_policy']}), so profiles could vanish "
                    "unseen. Run CONFIG SET maxmemory-policy noeviction, or pass --accept-eviction."
                )
