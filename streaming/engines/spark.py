"""One Structured Streaming query: Spark's Kafka source, the Python stage, and no sink."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from pyspark import AccumulatorParam, SparkFiles
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from interests.errors import RetryableError, UserError
from interests.spark.session import SPARK_GONE
from streaming.events.parser import MAX_RECORD_BYTES, MAX_USER_BYTES
from streaming.kafka.brokers import Partition
from streaming.pipeline.worker import Plan, Report, run_task

KEY_BYTES = 2 * MAX_USER_BYTES
RECORDS_PER_PARTITION = 500_000
RECORDS_PER_CORE = 1_000_000


class QueryFailed(Exception):
    """Spark ended the query for a reason that is not known to pass."""


class _Reports(AccumulatorParam[list[Report]]):
    def zero(self, value: list[Report]) -> list[Report]:
        return []

    def addInPlace(self, ours: list[Report], theirs: list[Report]) -> list[Report]:
        ours.extend(theirs)
        return ours


class Query:
    def __init__(self, spark: SparkSession, plan: Plan, start: Mapping[str, int], options: Mapping[str, str]) -> None:
        context = spark.sparkContext
        self._partitions = plan.partitions
        self._plan = context.broadcast(plan)
        self._reports = context.accumulator([], _Reports())
        # Redis says where to resume, so Spark's own offset log is scratch: local, and written off the hot path.
        self._scratch = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()))
        self._query = (
            _records(spark, plan, start, options)
            .mapInArrow(partial(run_task, self._plan, self._reports), "nothing boolean")
            .writeStream.format("noop")
            .option("checkpointLocation", self._scratch.as_uri())
            .option("asyncProgressTrackingEnabled", "true")
            .option("asyncProgressTrackingCheckpointIntervalMs", "30000")
            .start()
        )

    def reports(self) -> list[Report]:
        """Those not yet taken. A task's report arrives before its batch ends."""
        waiting = self._reports.value
        return [waiting.pop(0) for _ in range(len(waiting))]

    def finished(self) -> tuple[int, dict[str, int]]:
        """The last whole batch, and where it ended in each source. Raises if the query has died."""
        if not self._query.isActive:
            raise cause_of(self._query.exception())
        # One call, where `lastProgress` makes a hundred.
        last = self._query._jsq.lastProgress()
        progress = json.loads(last.json()) if last else {}
        if not progress.get("sources") or not (ends := progress["sources"][0]["endOffset"]):
            return -1, {}
        batch = progress["batchId"] - ("addBatch" not in progress["durationMs"])  # An idle trigger names the next.
        return batch, {partition.source: ends[partition.topic][str(partition.number)] for partition in self._partitions}

    def stop(self) -> None:
        """Tasks that outlive this do no harm: they are a second copy of the job."""
        with suppress(*SPARK_GONE, PySparkException):
            self._query.stop()
            self._plan.destroy()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _records(spark: SparkSession, plan: Plan, start: Mapping[str, int], options: Mapping[str, str]) -> DataFrame:
    partitions = plan.partitions
    offsets: dict[str, dict[int, int]] = {}
    for partition in partitions:
        offsets.setdefault(partition.topic, {})[partition.number] = start[partition.source]
    context = spark.sparkContext
    cores = context.defaultParallelism if context._jsc.isLocal() else len(partitions)
    tuning: dict[str, str | int] = {
        "maxOffsetsPerTrigger": min(RECORDS_PER_PARTITION * len(partitions), RECORDS_PER_CORE * cores),
        "kafka.max.poll.records": 100_000,  # Spark seeks after each poll, which throws away the rest of a fetch.
        "kafka.receive.buffer.bytes": -1,  # The system's, which grows; Kafka's own is 64 KiB.
        "kafka.fetch.max.wait.ms": 0,  # The fetch ahead, past a batch's end, would hold up the next request.
        "kafka.enable.metrics.push": "false",
    }
    guarantee = {
        "assign": json.dumps({topic: list(numbers) for topic, numbers in offsets.items()}),
        "startingOffsets": json.dumps(offsets),
        "failOnDataLoss": "true",
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
    }
    connection = {f"kafka.{name}": value for name, value in plan.brokers.java_options.items()}
    records = spark.readStream.format("kafka").options(**{**tuning, **connection, **options, **guarantee}).load()
    columns = records.select(
        _place(partitions).alias("source"),
        "offset",
        F.unix_millis("timestamp").alias("record_time"),
        F.substring("key", 1, KEY_BYTES).alias("key"),
        F.substring("value", 1, MAX_RECORD_BYTES + 1).alias("value"),
    )
    # Fewer tasks make a shorter batch. Each partition still goes whole, and in order, to one task.
    return columns.coalesce(cores) if cores < len(partitions) else columns


def _place(partitions: list[Partition]) -> Column:
    """A record's partition as a place in the sorted list."""
    first = F.lit(0)
    for place, partition in enumerate(partitions):
        if place and not partition.number:
            first = F.when(F.col("topic") == partition.topic, place).otherwise(first)
    return first + F.col("partition")


def cause_of(failure: Exception | None) -> Exception:
    """The gist of a failed job's trace, as our own error where it began as one."""
    text = str(failure or "the query was stopped")
    if ours := re.search(r"interests\.errors\.(RetryableError|UserError): (.*)", text):
        return RetryableError(ours[2]) if ours[1] == "RetryableError" else UserError(ours[2])
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(("\t", "  "))]
    return QueryFailed(" ".join(lines[:4])[:1000])
