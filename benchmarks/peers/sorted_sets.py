"""The peers' write: a sorted set of counts for each user, through a pipeline."""

import functools

import redis

TTL_SECONDS = 90 * 86_400
client = functools.cache(redis.Redis.from_url)


def add(url, increments):
    """`increments` holds (user, category, count). Each user's expiry is renewed once."""
    pipeline, renewed = client(url).pipeline(transaction=False), set()
    for user, category, count in increments:
        key = f"interests:user:{user}"
        pipeline.zincrby(key, count, category)
        if key not in renewed:
            renewed.add(key)
            pipeline.expire(key, TTL_SECONDS)
        if len(pipeline) >= 2000:
            pipeline.execute()
    pipeline.execute()
