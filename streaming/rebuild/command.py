"""`interests rebuild`."""

import logging
import signal
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

from interests.errors import UserError
from interests.flags import Flags
from interests.profiles.connection import connect, explained
from interests.profiles.keys import Keys
from interests.profiles.profile import epoch_ms
from interests.runtime.cache import DownloadSettings
from streaming.backfill import loads
from streaming.backfill.steps import move_cutoff, open_backfill
from streaming.backfill.summary import LogSummary
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.meter import describe
from streaming.engines import launch
from streaming.erasure.prefixes import section
from streaming.events.search_log import LogSettings, find_logs
from streaming.rebuild.reach import Deleted, deleted_from_kafka, losses
from streaming.rebuild.supervisor import RebuildSupervisor
from streaming.rebuild.swap import LOGS
from streaming.settings import StreamSettings
from streaming.store.cutoff import StoredCutoff
from streaming.store.metadata import Metadata
from streaming.store.preflight import check_redis
from streaming.store.progress import Progress

KEYS_AT_ONCE = 1_000

log = logging.getLogger(__name__)


def rebuild(
    *files: str,
    settings: Flags[StreamSettings],
    skip_bad_rows: bool = False,
    columns: Flags[LogSettings] = LogSettings(),
    downloads: Flags[DownloadSettings] = DownloadSettings(),
) -> None:
    """Recompute every profile from search logs and Kafka, with the current model and these settings.

    Give it the stream's settings. Readers and a running stream go on meanwhile. If it is cut short, run it again.

    Parameters
    ----------
    files
        Search logs as `backfill` takes them: those that were backfilled, and any that hold what Kafka has deleted.
    skip_bad_rows
        Count the other rows although some cannot be read.
    """
    downloads.export()
    launch.prepare(settings.engine, settings.model)
    redis, events = settings.redis_settings, settings.event_settings
    live, rebuild_id = Keys(redis.prefix), str(epoch_ms())
    logs = find_logs(files, columns, events) if files else []
    checkpoint = Checkpoint(settings.checkpoint, live.prefix).entries
    supervisor = RebuildSupervisor(settings, rebuild_id, checkpoint.metadata)
    check_redis(redis, settings.profile_settings.accept_eviction)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.

    with explained(redis.redis), connect(redis.redis, redis.password) as client, ExitStack() as stack:
        metadata = Metadata(client, live)
        metadata.open(settings.profile_settings.half_life_ms, checkpoint.metadata)
        stack.callback(_clean_up, client, live, rebuild_id)
        run = stack.enter_context(closing(supervisor)).prepare()
        if earlier := metadata.read().get("rebuild"):
            _delete(client, live.of_rebuild(earlier))
        metadata.put("rebuild", rebuild_id)
        origins = checkpoint.origin | {
            source: int(first) for source, first in section(metadata.read(), "origin:").items()
        }
        with supervisor.brokers.explained():
            deleted = deleted_from_kafka(
                Progress(client, live), origins, checkpoint.reached, supervisor.brokers, run.partitions
            )
        supervisor.origins = deleted.origins
        if not logs:
            _check_reach(client, live, deleted, [], settings.accept_loss)

        engine = stack.enter_context(launch.open_engine(settings.engine, settings.source_options))
        stack.callback(supervisor.close)  # Before the engine goes.
        if logs:
            job, own = stack.enter_context(open_backfill(logs, events, settings.engine)), run.writer.config
            summaries = job.summarise(skip_bad_rows)
            _check_reach(client, live, deleted, summaries, settings.accept_loss)
            # Where both have a search, a whole topic is trusted over the logs, and the logs over a trimmed one.
            cutoff, _ = move_cutoff(client, own.keys, summaries, None, own.keys if deleted.ranges else live)
            assigned = loads.assign(summaries, Metadata(client, own.keys), accept_overlap=True)
            # A stray time that the live stream counted is the logs' here, as this stream begins at the cutoff.
            counts = job.fold(summaries, own, assigned, (cutoff, []))
            log.info("Counted the logs: %s", describe(counts))
            supervisor.counted_in_logs = counts["counted"]
            loads.finish(assigned, Metadata(client, own.keys))
        run.writer.store.begin().commit({LOGS: 1})
        supervisor.supervise(engine)
        client.hdel(live.metadata, "rebuild", "replacing")
    print(f"Rebuilt {supervisor.swap.replaced:,} profiles, and removed {supervisor.swap.removed:,}.")


def _check_reach(client: Any, live: Keys, deleted: Deleted, summaries: Sequence[LogSummary], accept: bool) -> None:
    if lost := losses(deleted, StoredCutoff(client, live).streamed()[0], Metadata(client, live).read(), summaries):
        message = "\n  ".join(["The logs and Kafka do not reach back as far as the profiles. A rebuild loses:", *lost])
        if not accept:
            raise UserError(f"{message}\nNothing was changed. Name the logs that hold these, or pass --accept-loss.")
        log.warning("%s", message)


def _clean_up(client: Any, live: Keys, rebuild_id: str) -> None:
    """A rebuild that had begun to replace profiles stays on record until one ends."""
    _delete(client, live.of_rebuild(rebuild_id))
    fields = Metadata(client, live).read()
    if fields.get("rebuild") == rebuild_id and "replacing" not in fields:
        client.hdel(live.metadata, "rebuild")


def _delete(client: Any, rebuilt: Keys) -> None:
    client.unlink(rebuilt.metadata)  # First: it stops whoever still writes there.
    keys = client.scan_iter(match=f"{rebuilt.prefix}:*", count=KEYS_AT_ONCE)
    while some := list(islice(keys, KEYS_AT_ONCE)):
        client.unlink(*some)
