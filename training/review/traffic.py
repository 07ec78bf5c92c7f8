"""A search log as a table of distinct queries, each with the number of searches that it stands for."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from interests.engine import start_workers
from interests.errors import UserError
from interests.model.text import percent_decoded, phrases
from training.corpus.parts import Corpus

MAX_QUERIES = 200_000
"""Past this many distinct queries, the commonest half of this number is kept, and a sample of the others."""
MAX_QUERY_CHARACTERS = 2_048  # As in the stream.
PENDING_ROWS = 2_000_000


class Traffic(NamedTuple):
    queries: pl.DataFrame
    """`query`, its folded `key`, its `count` and its `weight`, commonest first. The weights add up to `searches`."""
    searches: int
    distinct: int
    sampled: bool

    def describe(self) -> str:
        note = f" Shares are estimated from {len(self.queries):,} of them." if self.sampled else ""
        return f"{self.searches:,} searches, {self.distinct:,} distinct queries.{note}"


def read_traffic(log: Corpus) -> Traffic:
    """Spellings that the model reads alike are one query, under the commonest of them."""
    with start_workers("interests review", "python", log.files) as workers:
        counts = log.reduce(workers, _count, lambda *both: _summed(both))
    log.problems.log()
    if counts.is_empty():
        raise UserError("The log holds no searches.")
    rows = counts.select(query="text", count="count", weight=pl.col("count").cast(pl.Float64))
    sampled = len(rows) > MAX_QUERIES
    if sampled:
        common = pl.col("count") > rows["count"].top_k(MAX_QUERIES // 2).min()
        head = rows.filter(common)
        rows = pl.concat([head, draw(rows.filter(~common), MAX_QUERIES - len(head), seed=1)])
    rows = rows.with_columns(query=pl.Series(map(percent_decoded, rows["query"].to_list()), dtype=pl.String))
    query = pl.col("query").str.head(MAX_QUERY_CHARACTERS).str.replace_all(r"[\p{Cc}\u2028\u2029]", " ")
    rows = rows.with_columns(query.str.strip_chars()).sort("count", "query", descending=[True, False])
    rows = with_keys(rows).group_by("key").agg(pl.first("query"), pl.sum("count", "weight"))
    # Labelling the least certain of equally common queries trains a worse model than labelling any of them.
    rows = rows.sort("count", pl.col("key").hash(2), descending=[True, False])
    return Traffic(rows, int(counts["count"].sum()), len(counts) if sampled else len(rows), sampled)


def with_keys(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(key=pl.Series(phrases(rows["query"].to_list()), dtype=pl.String))


def draw(rows: pl.DataFrame, size: int, seed: int) -> pl.DataFrame:
    """A sample in which a query's chance follows its `weight`. The new weights stand for the queries left out too.

    This is priority sampling (Duffield, Lund and Thorup, 2007). A hash of the query is its random number, so the same
    log gives the same sample.
    """
    if len(rows) <= size or not size:
        return rows.head(size)
    priority = rows["weight"].to_numpy() / ((rows["query"].hash(seed).to_numpy() + 1.0) / 2**64)
    order = np.argpartition(-priority, size)
    weight = pl.col("weight").clip(priority[order[size]])
    return rows[order[:size]].with_columns(weight * rows["weight"].sum() / weight.sum())


def _count(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    frames = [pl.DataFrame(schema={"text": pl.String, "count": pl.Int64})]
    for batch in batches:
        frames.append(batch)
        # Merging only when the new rows outnumber the merged ones keeps the work linear.
        if sum(map(len, frames[1:])) > max(PENDING_ROWS, len(frames[0])):
            frames = [_summed(frames)]
    return _summed(frames)


def _summed(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    summed = pl.concat(frames).group_by("text").agg(pl.sum("count"))
    # Polars' strings point into the blocks that they were cut from. A copy lets those be freed.
    return summed.with_columns(pl.col("text") + "")
