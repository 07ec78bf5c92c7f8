"""A first pass over a log file: what identifies it, and when its searches were made."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import blake2b

import polars as pl

from interests.files.problems import Problems
from streaming.events.search_log import SearchLog
from streaming.events.settings import EventSettings
from streaming.store.cutoff import HOUR_MS

NEWEST_KEPT = 2_000


@dataclass
class LogSummary:
    name: str
    digest: str = ""
    """Of the users, queries and times that count: the same log under another name or encoding has the same."""
    span: tuple[int, int] | None = None
    """Its first and last time, also of rows that --only leaves out."""
    hours: Counter[int] = field(default_factory=Counter)
    """How many searches it has in each hour since the epoch."""
    newest: list[tuple[int, str]] = field(default_factory=list)
    """The time and user of its last searches that are not in the future."""
    counts: Counter[str] = field(default_factory=Counter)
    problems: Problems = field(default_factory=Problems)


def summarise(log: SearchLog, settings: EventSettings, now: int) -> LogSummary:
    found, digest = LogSummary(str(log.table)), blake2b(digest_size=12)
    for rows in log.searches(settings, found.problems):
        kept, times = rows.filter("kept"), [*(found.span or ()), rows["time"].min(), rows["time"].max()]
        timed = kept.drop_nulls("time")
        lines = kept.select(pl.format("{}\t{}\t{}\n", "user", "query", pl.col("time").fill_null(0)).str.join())
        digest.update(lines.item().encode())
        found.counts.update(
            {"records": len(rows), "noted:filtered": len(rows) - len(kept), "rejected:bad_time": len(kept) - len(timed)}
        )
        if known := [time for time in times if isinstance(time, int)]:
            found.span = min(known), max(known)
        found.hours.update(dict((timed["time"] // HOUR_MS).value_counts().iter_rows()))
        newest = timed.filter(pl.col("time") <= now).select("time", "user").top_k(NEWEST_KEPT, by="time").rows()
        found.newest = sorted(found.newest + newest)[-NEWEST_KEPT:]
    found.digest = digest.hexdigest()
    return found
