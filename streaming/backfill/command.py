"""`interests backfill`."""

import logging
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pyspark.errors import PySparkException

from interests.errors import UserError
from interests.files.problems import Problems
from interests.files.table import TITLE_ROW
from interests.flags import Flags, ModelPath
from interests.model.versions import ModelFolder
from interests.profiles.connection import connect, explained
from interests.profiles.keys import Keys
from interests.runtime.cache import DownloadSettings
from interests.settings import KafkaSettings, RedisSettings
from interests.spark.session import SPARK_GONE, spark_session
from interests.spark.task_errors import cause_of
from streaming.backfill import loads
from streaming.backfill.fold import Job, fold
from streaming.backfill.summary import LogSummary, summarise
from streaming.driver.erasures import Erasures, brokers_for, newest_times
from streaming.driver.meter import describe
from streaming.events.parser import EventParser, EventSettings
from streaming.events.search_log import NO_QUERY, NO_USER, LogSettings, find_logs
from streaming.kafka.brokers import Brokers, MissingTopicError
from streaming.pipeline.writer import ProfileSettings, WriterConfig
from streaming.store.metadata import Metadata
from streaming.store.preflight import check_redis
from streaming.store.progress import Progress

log = logging.getLogger(__name__)


def backfill(
    *files: str,
    model: ModelPath,
    cutoff: datetime | None = None,
    skip_bad_rows: bool = False,
    accept_overlap: bool = False,
    columns: Flags[LogSettings] = LogSettings(),
    store: Flags[RedisSettings] = RedisSettings(),
    connection: Flags[KafkaSettings] = KafkaSettings(),
    events: Flags[EventSettings] = EventSettings(),
    profiles: Flags[ProfileSettings] = ProfileSettings(),
    downloads: Flags[DownloadSettings] = DownloadSettings(),
) -> int:
    """Fold a historical search log into profiles. Running it again, or after it was cut short, is harmless.

    Parameters
    ----------
    files
        Search logs as `send` takes them, with times.
    cutoff
        Files count before this time, such as 2027-01-01T00:00:00+08:00, and the stream from it on. By default just
        after the files' last search. It never passes the oldest search that the stream has counted.
    skip_bad_rows
        Count the other rows although some cannot be read.
    accept_overlap
        Count files whose times overlap an earlier backfill's, because they share no search with it.
    """
    if not files:
        raise UserError("Name at least one search log.")
    if cutoff and not cutoff.tzinfo:
        raise UserError("--cutoff needs a zone, as in 2027-01-01T00:00:00+08:00.")
    downloads.export()
    EventParser(events)
    scorer, keys = ModelFolder(model).load(), Keys(store.prefix)
    check_redis(store, profiles.accept_eviction)
    logs = find_logs(files, columns, events.timezone)

    with explained(store.redis), connect(store.redis, store.password) as redis:
        metadata = Metadata(redis, keys)
        metadata.open(profiles.half_life_ms, {})
        erased = _erased(redis, keys, connection)
        try:
            with spark_session("interests backfill", kafka=False) as spark:
                summaries = (
                    spark.sparkContext.parallelize(logs, len(logs)).map(partial(summarise, settings=events)).collect()
                )
                last = _checked(summaries, skip_bad_rows)
                assigned = loads.assign(summaries, metadata, accept_overlap)
                limit = metadata.cutoff_for_backfill(round(cutoff.timestamp() * 1000) if cutoff else last + 1)
                log.info(
                    "Files count before %s, and the stream from then on.", datetime.fromtimestamp(limit / 1000, UTC)
                )

                sources = sorted(set(assigned.values()))
                distinct = {found.digest: (one, found) for one, found in zip(logs, summaries, strict=True)}
                chosen = [(distinct[digest][0], sources.index(load)) for digest, load in assigned.items()]
                lists = metadata.category_lists(scorer.categories, scorer.excluded)
                progress_keys = Progress(redis, keys).settle({}, {})
                config = WriterConfig(scorer, lists, profiles, store.redis, store.password, keys, progress_keys)
                tally = fold(spark, Job(config, events, chosen, sources, limit, erased)) if chosen else Counter()
        except (PySparkException, *SPARK_GONE) as error:
            log.error("The backfill was cut short; run it again. %s", cause_of(error))
            return 1
        loads.finish(assigned, metadata)
    print(describe(sum((found.tally for _, found in distinct.values()), tally)))
    return 0


def _checked(summaries: list[LogSummary], skip_bad_rows: bool) -> int:
    """The time of the last search, if the logs are fit to count."""
    problems = Problems()
    for found in summaries:
        if found.error:
            raise UserError(found.error)
        problems.merge(found.problems)
    if problems.counts.keys() - {NO_USER, NO_QUERY, TITLE_ROW} and not skip_bad_rows:
        advice = "Nothing was counted. Mend these rows, or count the others with --skip-bad-rows."
        raise UserError("\n  ".join([advice, *problems.describe()]))
    problems.log()
    if len({found.digest for found in summaries}) < len(summaries):
        log.warning("Some files hold the very same searches; those count once.")
    if not (ends := [found.span[1] for found in summaries if found.span]):
        tally = sum((found.tally for found in summaries), Counter[str]())
        raise UserError(f"The files hold no search with a user, a query and a time: {describe(tally)}")
    return max(ends)


def _erased(redis: Any, keys: Keys, connection: KafkaSettings) -> dict[str, int]:
    """Every erasure so far: a tombstone may have expired. Later ones are stopped by their tombstones."""
    brokers = brokers_for(redis, keys, connection)
    erasures = Erasures(redis, keys, brokers or Brokers(connection))
    found = erasures.waiting()
    if brokers:
        with closing(brokers), brokers.explained(), suppress(MissingTopicError):
            partitions = brokers.partitions([erasures.topic])
            earliest, latest = brokers.earliest(partitions), brokers.latest(partitions)
            found += [e for p in partitions for e in erasures.recorded(p, earliest[p.source], latest[p.source])]
    return newest_times(found)
