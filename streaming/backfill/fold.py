"""The Spark batch: read the logs, bring each user's searches together, and count them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import msgspec
import polars as pl
import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

from streaming.backfill.summary import LogSummary, searches
from streaming.events.parser import EventSettings
from streaming.events.search_log import SearchLog
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.store.transaction import Transaction

SEARCHES = pa.schema({"user": pa.string(), "query": pa.string(), "time": pa.int64(), "source": pa.int32()})


@dataclass(frozen=True)
class Job:
    config: WriterConfig
    events: EventSettings
    logs: list[tuple[SearchLog, int]]
    """Each with its place in `sources`."""
    sources: list[str]
    cutoff: int
    erased: dict[str, int]


def fold(spark: SparkSession, job: Job) -> Counter[str]:
    shared = spark.sparkContext.broadcast(job)
    rows = spark.range(len(job.logs), numPartitions=len(job.logs)).mapInArrow(
        partial(_read, shared), "user string, query string, time long, source int"
    )
    # Numbered before any row is left out, so that the numbers hold when the cutoff rises or a user is erased.
    numbered = rows.withColumn(
        "offset", F.row_number().over(Window.partitionBy("user", "source").orderBy("time", "query"))
    )
    tallies = numbered.mapInArrow(partial(_count, shared), "tally binary").collect()
    return sum((Counter(msgspec.json.decode(row.tally)) for row in tallies), Counter())


def _read(shared: Broadcast, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    job: Job = shared.value
    for log, source in (job.logs[place] for batch in batches for place in batch["id"].to_pylist()):
        for frame in searches(log, job.events, LogSummary("")):
            yield from frame.with_columns(source=source).to_arrow().cast(SEARCHES).to_batches()


def _count(shared: Broadcast, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Rows come ordered by user, source and offset, so every chunk follows on from the last."""
    job: Job = shared.value
    writer = ProfileWriter(job.config)
    transaction = Transaction(writer.store)
    tally: Counter[str] = Counter()
    for chunk in _chunks(batches, writer.chunk_rows):
        late = chunk["time"] >= job.cutoff
        erased = chunk["time"] <= chunk["user"].replace_strict(job.erased, default=-1, return_dtype=pl.Int64)
        tally.update({"noted:after_cutoff": int(late.sum()), "noted:replayed_or_erased": int((erased & ~late).sum())})
        tally.update(writer.apply(transaction, chunk.filter(~late & ~erased).to_arrow(), job.sources))
    transaction.commit({})
    yield pa.record_batch({"tally": [msgspec.json.encode(dict(tally))]})


def _chunks(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pl.DataFrame]:
    frames: list[pl.DataFrame] = []
    for batch in batches:
        frames.append(pl.DataFrame(batch).cast({"offset": pl.Int64}))
        if sum(map(len, frames)) >= rows:
            yield pl.concat(frames, rechunk=True)
            frames = []
    if frames:
        yield pl.concat(frames, rechunk=True)
