"""`interests backfill`."""

from contextlib import closing, nullcontext
from datetime import datetime
from typing import Any

from interests.engine import Engine
from interests.errors import UserError
from interests.flags import Flags, ModelPath
from interests.model.versions import ModelFolder
from interests.profiles.connection import connect, explained
from interests.profiles.keys import Keys
from interests.runtime.cache import DownloadSettings
from interests.settings import KafkaSettings, RedisSettings
from streaming.backfill import loads
from streaming.backfill.steps import move_cutoff, open_backfill
from streaming.driver.meter import describe
from streaming.erasure.erasures import Erasures
from streaming.erasure.prefixes import brokers_for
from streaming.events.search_log import LogSettings, find_logs
from streaming.events.settings import EventSettings
from streaming.pipeline.settings import ProfileSettings
from streaming.pipeline.writer import WriterConfig
from streaming.settings import topic_names
from streaming.store.metadata import Metadata
from streaming.store.preflight import check_redis
from streaming.store.progress import Progress


def backfill(
    *files: str,
    model: ModelPath,
    topic: tuple[str, ...] = (),
    cutoff: datetime | None = None,
    skip_bad_rows: bool = False,
    accept_overlap: bool = False,
    engine: Engine | None = None,
    columns: Flags[LogSettings] = LogSettings(),
    store: Flags[RedisSettings] = RedisSettings(),
    connection: Flags[KafkaSettings] = KafkaSettings(),
    events: Flags[EventSettings] = EventSettings(),
    profiles: Flags[ProfileSettings] = ProfileSettings(),
    downloads: Flags[DownloadSettings] = DownloadSettings(),
) -> None:
    """Add a historical search log to the profiles. Running it again, even after a crash, counts nothing twice.

    Parameters
    ----------
    files
        Search logs as `send` takes them, with times.
    topic
        The search topic whose erasures apply to these files. By default, the one that the stream reads.
    cutoff
        Files count before this time, such as 2027-01-01T00:00:00+08:00, and the stream from it on. By default just
        after the files' last search. It never passes the time at which the stream's searches begin.
    skip_bad_rows
        Count the other rows although some cannot be read.
    accept_overlap
        Count files whose times overlap an earlier backfill's, because they share no search with it.
    engine
        Where to run. By default Spark, unless the files are small and local.
    """
    if not files:
        raise UserError("Name at least one search log.")
    if cutoff and not cutoff.tzinfo:
        raise UserError("--cutoff needs a zone, as in 2027-01-01T00:00:00+08:00.")
    downloads.export()
    scorer, keys = ModelFolder(model).load(), Keys(store.prefix)
    check_redis(store, profiles.accept_eviction)
    logs = find_logs(files, columns, events)

    with explained(store.redis), connect(store.redis, store.password) as redis:
        epoch, metadata = Progress(redis, keys).epoch, Metadata(redis, keys)
        if "rebuild" in metadata.read():
            raise UserError("A rebuild is running, or was cut short. Give these files to the next one, or wait for it.")
        metadata.check_half_life(profiles.half_life_ms)
        metadata.open(profiles.half_life_ms, {})
        with open_backfill(logs, events, engine) as job:
            summaries = job.summarise(skip_bad_rows)
            erased_at = _erased(redis, keys, connection, topic_names(topic) if topic else [])
            assigned = loads.assign(summaries, metadata, accept_overlap)
            divided = move_cutoff(redis, keys, summaries, round(cutoff.timestamp() * 1000) if cutoff else None, keys)
            lists = metadata.category_lists(scorer.categories, scorer.excluded)
            progress_keys = Progress(redis, keys).settle({}, {})
            places = store.redis, store.password, keys, progress_keys
            counts = job.fold(
                summaries, WriterConfig(scorer, lists, profiles, *places, epoch, erased_at), assigned, divided
            )
        loads.finish(assigned, metadata)
    print(describe(counts))


def _erased(redis: Any, keys: Keys, connection: KafkaSettings, topics: list[str]) -> dict[str, int]:
    """Every erasure so far. Later ones are stopped by their tombstones."""
    brokers = brokers_for(redis, keys, connection)
    with closing(brokers) if brokers else nullcontext(), brokers.explained() if brokers else nullcontext():
        return Erasures.open(redis, keys, brokers, topics).times()
