"""The searches in a log file, and what identifies them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
import polars as pl

from interests.errors import UserError
from interests.files.problems import Problems
from streaming.events.parser import SEARCH, EventParser, EventSettings
from streaming.events.search_log import SearchLog


@dataclass
class LogSummary:
    name: str
    digest: str = ""
    """Of its users, queries and times: the same log under another name or encoding has the same."""
    span: tuple[int, int] | None = None
    tally: Counter[str] = field(default_factory=Counter)
    problems: Problems = field(default_factory=Problems)
    error: str = ""


def searches(log: SearchLog, settings: EventSettings, found: LogSummary) -> Iterator[pl.DataFrame]:
    """Batches of `user`, `query` and `time`, by the stream's own rules. Fills in `found` on the way."""
    usual = EventSettings()  # A log's reader has already put the fields under their usual names.
    parser = EventParser(replace(usual, only=settings.only, placeholder_ids=settings.placeholder_ids))
    digest = blake2b(digest_size=12)
    for rows in log.events(found.problems):
        events = parser.parse(rows["value"].to_arrow(), rows["key"].to_arrow(), np.full(len(rows), -1))
        found.tally.update(events.tally)
        frame = pl.DataFrame(events.columns)
        lines = frame.select(pl.format("{}\t{}\t{}\n", "user", "query", rows["ts"].fill_null(0)).str.join())
        digest.update(lines.item().encode())
        good = frame.filter(events.fates == SEARCH)
        if len(good):
            times = np.concatenate([good["time"].to_numpy(), np.array(found.span or (), np.int64)])
            found.span = int(times.min()), int(times.max())
            yield good
    found.digest = digest.hexdigest()


def summarise(log: SearchLog, settings: EventSettings) -> LogSummary:
    found = LogSummary(str(log.table))
    try:
        for _ in searches(log, settings, found):
            pass
    except UserError as error:  # Raised in a task, it would reach the user as a Java stack trace.
        found.error = str(error)
    return found
