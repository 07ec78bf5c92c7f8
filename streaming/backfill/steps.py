"""A backfill's steps, which the rebuild shares: summarise the logs, choose the cutoff, and fold them into profiles."""

import logging
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from interests.engine import Engine, SparkWorkers, Workers, choose_engine, start_workers
from interests.errors import UserError
from interests.files.problems import Problems
from interests.profiles.keys import Keys
from interests.profiles.profile import epoch_ms
from streaming.backfill.dividing import divide
from streaming.backfill.fold import Fold
from streaming.backfill.on_files import fold_on_files
from streaming.backfill.summary import LogSummary, summarise
from streaming.driver.meter import describe
from streaming.events.search_log import SearchLog, check_bad_rows
from streaming.events.settings import EventSettings
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.store.cutoff import Cutoff, StoredCutoff
from streaming.store.metadata import Metadata

log = logging.getLogger(__name__)


class Backfill:
    def __init__(self, logs: Sequence[SearchLog], events: EventSettings, workers: Workers, spark: Any = None) -> None:
        self._logs, self._events, self._workers, self._spark = logs, events, workers, spark

    def summarise(self, skip_bad_rows: bool) -> list[LogSummary]:
        """Raises unless the logs are fit to count."""
        task = partial(_summarised, self._events, epoch_ms())
        summaries = [
            summary for _, summary in sorted(self._workers.reduce(task, list(enumerate(self._logs)), operator.add))
        ]
        problems = Problems()
        for summary in summaries:
            problems.merge(summary.problems)
        advice = "Nothing was counted. Fix these rows, or count the others with --skip-bad-rows."
        check_bad_rows(problems, skip_bad_rows, advice)
        if len({summary.digest for summary in summaries}) < len(summaries):
            log.warning("Some files hold the very same searches; those count once.")
        if not any(summary.hours for summary in summaries):
            counts = sum((summary.counts for summary in summaries), Counter[str]())
            raise UserError(f"The files hold no search with a user, a query and a time: {describe(counts)}")
        return summaries

    def fold(
        self,
        summaries: list[LogSummary],
        config: WriterConfig,
        assigned: dict[str, str],
        divided: tuple[Cutoff, list[int]],
    ) -> Counter[str]:
        """Count the files whose digests are `assigned` to a load. Returns the counts of all the files."""
        log.info(
            "Files count before %s, and the stream from then on.", datetime.fromtimestamp(divided[0].time / 1000, UTC)
        )
        sources = sorted(set(assigned.values()))
        distinct = {summary.digest: (one, summary) for one, summary in zip(self._logs, summaries, strict=True)}
        chosen = [(distinct[digest][0], sources.index(load)) for digest, load in assigned.items()]
        counts = sum((summary.counts for _, summary in distinct.values()), Counter[str]())
        with closing(ProfileWriter(config)) as writer:  # A prefix with no stream has nothing else to erase its users.
            writer.erase(transaction := writer.store.begin(), config.erased_at)
            transaction.commit({})
        fold = Fold(config, self._events, chosen, sources, *divided)
        if chosen and self._spark:
            from streaming.backfill.on_spark import fold_on_spark

            counts += fold_on_spark(self._spark, fold)
        elif chosen:
            counts += fold_on_files(self._workers, fold, counts["records"])
        if expired := counts["noted:expired"]:
            log.warning(
                "%s rows are too old to leave a profile: their users' last search is past --ttl.", f"{expired:,}"
            )
        if late := counts["noted:after_cutoff"]:
            log.warning("%s rows are past the cutoff, so they count only if Kafka has them too.", f"{late:,}")
        if foreign := counts["noted:foreign_key"]:
            log.warning("%s rows are not counted, as their users' keys hold something else.", f"{foreign:,}")
        return counts


@contextmanager
def open_backfill(logs: Sequence[SearchLog], events: EventSettings, engine: Engine | None) -> Iterator[Backfill]:
    files = [one.table.file for one in logs]
    if choose_engine(engine, files) == "python":
        with start_workers("interests backfill", "python", files) as workers:
            yield Backfill(logs, events, workers)
    else:
        from interests.spark.session import spark_session

        with spark_session("interests backfill") as spark:
            yield Backfill(logs, events, SparkWorkers(spark.sparkContext), spark)


def move_cutoff(
    client: Any, keys: Keys, summaries: list[LogSummary], wanted: int | None, streamed_under: Keys
) -> tuple[Cutoff, list[int]]:
    """Store the cutoff that `divide` chooses from what was streamed under some prefix. The stream may be counting."""
    stored = StoredCutoff(client, keys)
    while True:
        _, token = stored.streamed()
        streamed, _ = StoredCutoff(client, streamed_under).streamed()
        oldest = int(Metadata(client, streamed_under).read().get("oldest", 0))
        divided = divide(summaries, streamed, stored.read(), wanted, oldest)
        if stored.move(divided[0], token):
            return divided


def _summarised(events: EventSettings, now: int, numbered: tuple[int, SearchLog]) -> list[tuple[int, LogSummary]]:
    return [(numbered[0], summarise(numbered[1], events, now))]
