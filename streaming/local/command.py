"""`interests local`."""

import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from interests.flags import Flags
from interests.runtime.cache import DownloadSettings
from streaming.local.broker import Broker
from streaming.local.redis_server import RedisServer
from streaming.local.tether import scratch_folder

log = logging.getLogger(__name__)

TOPIC = "searches"


class Stack(NamedTuple):
    folder: Path
    kafka: Broker
    redis: RedisServer

    def check(self) -> None:
        self.kafka.check()
        self.redis.check()


@contextmanager
def local_stack(folder: Path, topic: str = TOPIC) -> Iterator[Stack]:
    with RedisServer(folder) as redis, Broker(folder) as kafka:
        kafka.create_topic(topic)
        yield Stack(folder, kafka, redis)


def exit_on_signals() -> None:
    """Make `kill` and a closed terminal unwind the stack, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def local(*, topic: str = TOPIC, downloads: Flags[DownloadSettings] = DownloadSettings()) -> None:
    """Run a real Kafka broker and Redis on free loopback ports until stopped. Their data goes when they do.

    Prints their addresses as the variables that the other commands read.

    Parameters
    ----------
    topic
        The topic to create.
    """
    downloads.export()
    exit_on_signals()
    with scratch_folder() as folder, local_stack(folder, topic) as stack:
        print(f"export INTERESTS_KAFKA={stack.kafka.address}")
        print(f"export INTERESTS_TOPIC={topic}")
        print(f"export INTERESTS_REDIS={stack.redis.url}", flush=True)
        log.info("Kafka and Redis are up, with their logs in %s. Ctrl-C stops them.", folder)
        while True:
            time.sleep(1)
            stack.check()
