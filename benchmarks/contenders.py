"""The product and its peers, each as a running process that can be measured from outside."""

import os
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from families import each, family, resident_mb
from workloads import PARTITIONS, WORKLOADS, Shape, Traffic

from interests.profiles.connection import connect
from interests.spark.installation import installed_spark
from streaming.local.tether import Tethered
from streaming.store.shards import shards_of

PEERS = Path(__file__).parent / "peers"
JOB = Path(__file__).parents[1] / "streaming/job.py"
OURS = ("spark-engine", "python-engine")
NAMES = (*OURS, "textbook", "tuned-spark", "no-spark")
SUBMITTED = "spark-submit"  # The product again, on a JVM with Spark's own options.
PARTS = ("JVM", "Python", "Redis", "broker")
WARM_UP = Shape(100_000, 10_000)


def model_for(name: str, corpus: Path, folder: Path) -> Path:
    """Fitted once, on the same rows for all."""
    kind = {"textbook": "textbook", "tuned-spark": "textbook", "no-spark": "fasttext"}.get(name, "ours")
    model = folder / f"{corpus.stem}-{kind}"
    if not model.exists():
        ours = ["-m", "interests", "train", corpus, "--model", model]
        fit = ours if kind == "ours" else [PEERS / "models.py", kind, corpus, model]
        subprocess.run([sys.executable, *fit], check=True, capture_output=True)
    return model


class Contender(ExitStack):
    """Starts on an empty Redis and a new topic, and by default is warmed up before anything but its start is timed."""

    def __init__(self, name, model, data, folder, broker, redis_url, seed, warm_up=True):
        super().__init__()
        topic = uuid.uuid4().hex
        self._broker, self._redis = broker, self.enter_context(connect(redis_url))
        self._nodes = [shard.redis for shard in shards_of(self._redis)]
        for node in self._nodes:
            node.flushall()
        broker.create_topic(topic, PARTITIONS)
        self.traffic = Traffic(data, broker.address, topic, seed)
        first = self.traffic.backlog(Shape(0, 0))
        launch, environment = [sys.executable], None
        if name in (*OURS, SUBMITTED):
            settings = {"model": model, "kafka": broker.address, "topic": topic, "redis": redis_url}
            command = ["-m", "interests", "stream", *(f"--{flag}={value}" for flag, value in settings.items())]
            command += [f"--checkpoint={folder / topic}", "--min-confidence=0"]
            command += ["--engine=python"] if name == "python-engine" else []
            if name == SUBMITTED:
                launch, command = [installed_spark().home / "bin/spark-submit", JOB], command[2:]
                environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        elif name == "no-spark":
            command = [PEERS / "no_spark.py", model, broker.address, topic, str(PARTITIONS), redis_url]
        else:
            jars = ",".join(map(str, installed_spark().connector()))
            places = [model, broker.address, topic, redis_url, folder / topic, jars]
            command = [PEERS / "spark_streams.py", name.removesuffix("-spark"), *places]

        began = time.perf_counter()
        self.job = Tethered([*launch, *command], folder / f"{name}.log", environment)
        self.callback(self.job.stop)
        while len(self._missing(first)) == len(first):
            time.sleep(0.02)
        self.start_seconds = time.perf_counter() - began
        if warm_up:
            self.drain(WARM_UP)

    def drain(self, shape: Shape) -> dict[str, float]:
        """The job is suspended while the backlog is produced, and timed from the moment it goes on."""
        processes = family(self.job.process.pid)
        each(processes, psutil.Process.suspend)
        waiting = self.traffic.backlog(shape)
        cpu, (keys, memory) = self._cpu(), self._stored()
        gets, peak = [], 0
        each(processes, psutil.Process.resume)
        began = time.perf_counter()
        while waiting:
            time.sleep(0.01)
            asked = time.perf_counter()
            self._redis.get("interests:user:nobody")
            gets.append(time.perf_counter() - asked)
            waiting = self._missing(waiting) if len(gets) % 3 == 0 else waiting
            peak = max(peak, resident_mb(processes)) if len(gets) % 20 == 1 else peak
        seconds = time.perf_counter() - began
        spent, (more_keys, more_memory) = self._cpu() - cpu, self._stored()
        assert more_keys - keys > 0.9 * shape.users * (1 - np.exp(-shape.events / shape.users * (1 - shape.hot_share)))
        return {
            "events/s": shape.events / seconds,
            **{f"{part} µs": 1e6 * spent[part] / shape.events for part in PARTS},
            "GET p99 ms": 1000 * np.percentile(gets, 99),
            "resident MB": peak,
            "Redis B/user": (more_memory - memory) / (more_keys - keys),
        }

    def latency(self, seconds: float, rate: int = 2000, probes_a_second: int = 50) -> dict[str, float]:
        """From produce to readable. The first third is left out, for the JVM to compile its small-batch paths."""
        shape, count = WORKLOADS["main"], int(seconds * rate)
        keys, values = self.traffic.events(shape, count, self.traffic.new_users(shape.users))
        cpu, sent, waiting, delays, began = self._cpu(), 0, {}, [], time.perf_counter()
        while sent < count or waiting:
            due = min(count, int((time.perf_counter() - began) * rate))
            for number in range(sent, due):
                if number % (rate // probes_a_second) or number < count // 3:
                    self.traffic.send_all([(keys[number], values[number])])
                else:
                    waiting[self.traffic.probe()] = time.perf_counter()
            sent = due
            arrived = waiting.keys() - self._missing(list(waiting))
            delays += [time.perf_counter() - waiting.pop(user) for user in arrived]
            time.sleep(0.004)
        spent, seconds = self._cpu() - cpu, time.perf_counter() - began
        return {
            **{f"p{percent} ms": 1000 * np.percentile(delays, percent) for percent in (50, 99)},
            **{f"{part} cores": spent[part] / seconds for part in PARTS},
        }

    def settle(self) -> None:
        """Wait until all that was sent is in Redis. This adds a search to each partition."""
        waiting = self.traffic.backlog(Shape(0, 0))
        while waiting := self._missing(waiting):
            time.sleep(0.1)

    def _missing(self, users: list[str]) -> list[str]:
        assert self.job.running, self.job.last_words(30)
        keys = [f"interests:user:{user}" for user in users]
        if not keys or not self._redis.exists(*keys):
            return users
        pipeline = self._redis.pipeline(transaction=False)
        for key in keys:
            pipeline.exists(key)
        return [user for user, found in zip(users, pipeline.execute(), strict=True) if not found]

    def _cpu(self) -> Counter:
        seconds = Counter(broker=sum(psutil.Process(self._broker.pid).cpu_times()[:2]))
        for node in self._nodes:
            info = node.info("cpu")
            seconds["Redis"] += info["used_cpu_sys"] + info["used_cpu_user"]
        for name, times in each(family(self.job.process.pid), lambda process: (process.name(), process.cpu_times())):
            seconds["JVM" if name == "java" else "Python"] += sum(times[:4])
        return seconds

    def _stored(self) -> tuple[int, int]:
        return sum(node.dbsize() for node in self._nodes), sum(
            node.info("memory")["used_memory"] for node in self._nodes
        )
