"""The second pass: read the logs, bring each user's searches together, and count them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from interests.files.problems import Problems
from interests.profiles.profile import epoch_ms
from streaming.events.search_log import SearchLog
from streaming.events.settings import EventSettings
from streaming.pipeline.worker import transient_errors_retried
from streaming.pipeline.writer import CHUNK_ROWS, ProfileWriter, WriterConfig
from streaming.store.cutoff import Cutoff

SEARCHES = pa.schema({"user": pa.string(), "source": pa.int32(), "time": pa.int64(), "query": pa.string()})


@dataclass(frozen=True)
class Fold:
    config: WriterConfig
    events: EventSettings
    logs: list[tuple[SearchLog, int]]
    """Each with its place in `sources`."""
    sources: list[str]
    cutoff: Cutoff
    streamed_seconds: list[int]
    """Epoch seconds before the cutoff whose searches the stream has counted."""

    def read(self, place: int) -> Iterator[pl.DataFrame]:
        """One log's searches."""
        log, source = self.logs[place]
        for rows in log.searches(self.events, Problems()):
            yield rows.filter("kept").drop_nulls("time").with_columns(source=source).select(SEARCHES.names)

    @transient_errors_retried()
    def count(self, frames: Iterable[pl.DataFrame]) -> Counter[str]:
        """The frames hold all searches of their users, and each user's stand together."""
        counts: Counter[str] = Counter()
        with closing(ProfileWriter(self.config)) as writer:
            transaction = writer.store.begin()
            for frame in _whole_users(frames):
                # A search's number among its user's serves as its offset. Rows are left out only after they are
                # numbered, so that the numbers hold when the cutoff rises.
                numbered = frame.sort(SEARCHES.names).with_columns(
                    offset=pl.int_range(1, pl.len() + 1).over("user", "source"),
                    received=pl.col("time").clip(upper_bound=epoch_ms()),
                )
                chunk, times = numbered.rechunk().to_arrow(), numbered["time"].to_numpy()
                ours = self.cutoff.in_files(chunk["user"], times) & ~np.isin(times // 1000, self.streamed_seconds)
                counts["noted:after_cutoff"] += int((~ours).sum())
                counts.update(writer.apply(transaction, chunk.filter(ours), self.sources))
            transaction.commit({})
        return counts


def _whole_users(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Chunks that split no user, as a profile is written only if its newest search keeps it alive."""
    waiting: list[pl.DataFrame] = []
    for frame in frames:
        if len(frame) and sum(map(len, waiting)) >= CHUNK_ROWS:
            same = frame["user"] == waiting[-1]["user"][-1]
            if not same.all():
                yield pl.concat([*waiting, frame.filter(same)])
                waiting, frame = [], frame.filter(~same)
        waiting += [frame] if len(frame) else []
    if waiting:
        yield pl.concat(waiting)
