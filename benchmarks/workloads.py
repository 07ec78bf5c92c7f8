"""Seeded searches for the stream's benchmarks, made of real queries."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from confluent_kafka import Producer

PARTITIONS = 4
ANSWERED = "北京旅游景点"  # Every model here knows a term of it, so the user who sends it gets a profile.


class Shape(NamedTuple):
    events: int
    users: int
    keyed: bool = True
    repeats: bool = True
    hot_share: float = 0


WORKLOADS = {
    "main": Shape(2_000_000, 200_000),
    "no-user-returns": Shape(1_000_000, 1_000_000),
    "million": Shape(1_000_000, 100_000),
    "no-query-repeats": Shape(2_000_000, 200_000, repeats=False),
    "hot-user": Shape(2_000_000, 200_000, hot_share=0.5),
    "unkeyed": Shape(2_000_000, 200_000, keyed=False),
    "tenth": Shape(200_000, 20_000),
    "tenfold-backlog": Shape(20_000_000, 200_000),
    "tenfold": Shape(20_000_000, 2_000_000),
}


class Traffic:
    def __init__(self, data: Path, kafka: str, topic: str, seed: int = 0):
        table = pl.read_csv(data / "queries/sogouq-counts.tsv", separator="\t", quote_char=None, infer_schema=False)
        self._queries, counts = table["query"].fill_null("?"), table["count"].cast(pl.Float64).to_numpy()
        self._cumulative = counts.cumsum() / counts.sum()
        self._random, self._next_user, self._topic = np.random.default_rng(seed), 1_000_000, topic
        self._producer = Producer({"bootstrap.servers": kafka, "log_level": 2, "queue.buffering.max.messages": 0})

    def events(self, shape: Shape, count: int, first_user: int) -> tuple[list[bytes], list[bytes]]:
        """Keys and values. Queries are drawn by their frequency; to never repeat, two are joined."""
        random = self._random
        queries = self._queries.gather(self._cumulative.searchsorted(random.random(count)))
        if not shape.repeats:
            halves = (self._queries.gather(random.integers(len(self._queries), size=count)) for _ in range(2))
            queries = next(halves).str.head(4) + next(halves).str.tail(4)
        users = np.arange(count) if shape.users == shape.events else random.integers(shape.users, size=count)
        users[random.random(count) < shape.hot_share] = 0
        times = int(time.time() * 1000) - random.integers(86_400_000, size=count)
        frame = pl.DataFrame(
            {"user_id": "u" + pl.Series(users + first_user).cast(pl.String), "query": queries, "ts": times}
        )
        return frame["user_id"].cast(pl.Binary).to_list(), frame.to_struct().struct.json_encode().cast(
            pl.Binary
        ).to_list()

    def new_users(self, count: int) -> int:
        self._next_user += count
        return self._next_user - count

    def backlog(self, shape: Shape) -> list[str]:
        """Send the events, and then one to each partition. Returns those last users."""
        first_user = self.new_users(shape.users)
        for done in range(0, shape.events, 1_000_000):
            count = min(1_000_000, shape.events - done)
            keys, values = self.events(shape, count, first_user)
            if shape.keyed:
                self.send_all(zip(keys, values, strict=True))
            else:
                for value, partition in zip(
                    values, self._random.integers(PARTITIONS, size=count).tolist(), strict=True
                ):
                    self._producer.produce(self._topic, value, None, partition)
            self._producer.flush()
        last = [self.probe(partition) for partition in range(PARTITIONS)]
        self._producer.flush()
        return last

    def probe(self, partition: int = -1) -> str:
        """A new user's search. When it shows in Redis, so has all that came before it in its partition."""
        user = f"u{self.new_users(1)}"
        self._producer.produce(self._topic, f'{{"user_id":"{user}","query":"{ANSWERED}"}}', user, partition)
        return user

    def send_all(self, events: Iterable[tuple[bytes, bytes]]) -> None:
        send, topic = self._producer.produce, self._topic
        for key, value in events:
            send(topic, value, key)
        self._producer.poll(0)
