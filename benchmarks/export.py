"""`interests export` on many profiles, and what it does to a reader of the same Redis.

    python benchmarks/export.py --data DIR [--users 1000000]

The profiles come from a backfill of real queries with the starter model. The script that the command is compared with
is what a user would write with `Client.scan` and a heap; it sees only each user's top five, and gives no lift.
"""

import argparse
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
from redis import Redis
from whole_process import INTERESTS, run

from interests.classifier import Classifier
from interests.profiles.profile import epoch_ms
from streaming.local.redis_server import RedisServer

CATEGORY, LIMIT = "数码科技", 10_000
SEARCHES_PER_USER = 3
MONTH_MS = 30 * 86_400_000
SCRIPT = f"""
import heapq, sys
from interests.client import Client
print(heapq.nlargest({LIMIT}, (
    (interest.score * profile.weight_at(), user)
    for batch in Client(sys.argv[1]).scan() for user, profile in batch
    for interest in profile.top if interest.category == {CATEGORY!r}
)))
"""


def fill(url: str, data: Path, users: int, folder: Path) -> None:
    run([*INTERESTS, "train", "--starter", "--model", folder / "model"])
    queries = pl.read_csv(data / "queries/sogouq-counts.tsv", separator="\t", quote_char=None)["query"]
    queries = queries.filter(
        ~Classifier(folder / "model").model.score(queries).abstained
    )  # So every user has a profile.
    random, rows = np.random.default_rng(1), users * SEARCHES_PER_USER
    log = {
        "user_id": pl.Series(np.arange(rows) % users).cast(pl.String).str.zfill(8),
        "query": queries.gather(random.integers(len(queries), size=rows)),
        "ts": epoch_ms() - np.sort(random.integers(MONTH_MS, size=rows))[::-1],
    }
    pl.DataFrame(log).write_csv(folder / "log.csv")
    run([*INTERESTS, "backfill", folder / "log.csv", "--model", folder / "model", "--redis", url])


def measure(name: str, command: list[object], url: str) -> None:
    """Run the command while a reader sends a GET every 2 ms."""
    waits, done = [], threading.Event()

    def read() -> None:
        with Redis.from_url(url) as redis:
            while not done.wait(0.002):
                started = time.perf_counter()
                redis.get("interests:user:00000001")
                waits.append(1000 * (time.perf_counter() - started))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        seconds, megabytes = run(command)
    finally:
        done.set()
        reader.join()
    print(
        f"{name:32}{seconds:7.1f} s {megabytes:6.0f} MB   reader's p99 {np.percentile(waits, 99):5.1f} ms", flush=True
    )


def compare(url: str, folder: Path) -> None:
    export = [*INTERESTS, "export", folder / "out.parquet", "--redis", url]
    measure(f"the keenest {LIMIT:,}", [*export, "--category", CATEGORY, "--limit", LIMIT], url)
    measure("  a script with Client.scan", [sys.executable, "-c", SCRIPT, url], url)
    measure("a whole category, ranked", [*export, "--category", CATEGORY], url)
    measure("every profile", export, url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--users", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "redis")) as redis:
        fill(redis.url, options.data, options.users, Path(folder))
        compare(redis.url, Path(folder))


if __name__ == "__main__":
    main()
