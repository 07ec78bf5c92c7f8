"""One undisturbed stretch of streaming: from where Redis stands, with one model and one set of partitions."""

import logging
from contextlib import closing

import msgspec
from kafka.errors import KafkaError
from pyspark.sql import SparkSession

from interests.errors import RetryableError, UserError
from interests.model.linear import Model
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from interests.profiles.profile import epoch_ms
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.erasures import Erasures
from streaming.driver.meter import Meter
from streaming.driver.recovery import resumption
from streaming.driver.sweep import sweep
from streaming.engines.spark import Query
from streaming.kafka.brokers import Brokers
from streaming.pipeline.worker import Plan
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.settings import StreamSettings
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress, claim_slots
from streaming.store.transaction import Transaction

log = logging.getLogger(__name__)


class Run:
    """Making one puts Redis in order. Any method may raise; the answer is always a new run."""

    def __init__(
        self,
        settings: StreamSettings,
        model: Model,
        brokers: Brokers,
        checkpoint: Checkpoint,
        meter: Meter,
        accept_loss: bool,
    ) -> None:
        self._settings, self._brokers, self._checkpoint, self._meter = settings, brokers, checkpoint, meter
        self._query: Query | None = None
        self._mirrored: dict[str, int] = {}
        self._mirror_failed = False
        redis = settings.redis_settings
        keys = self._keys = Keys(redis.prefix)
        self.partitions = brokers.partitions(settings.topics)
        self._client = connect(redis.redis, redis.password, retries=0)
        self._metadata = Metadata(self._client, keys)
        self._metadata.open(settings.profile_settings.half_life_ms, checkpoint.entries.metadata)
        self._metadata.put("kafka", settings.kafka_settings.kafka)
        self._erasures = Erasures(self._client, keys, brokers)
        self._erasures.create_topic()
        self._erasure_partitions = brokers.partitions([self._erasures.topic])

        markers = self._resume(Progress(self._client, keys), accept_loss)
        layouts = self._metadata.layouts(model.categories, model.excluded)
        self._config = WriterConfig(
            model, layouts, settings.profile_settings, redis.redis, redis.password, keys, markers
        )
        self._writer = ProfileWriter(self._config)
        self._slots = [shard.slots for shard in self._writer.store.shards]
        self._sweep = sweep(self._config, self._writer, self._metadata)
        self.swept = False
        self.check()  # Erasures are back in place before any search is replayed.

    def start(self, spark: SparkSession) -> None:
        settings = self._settings
        plan = Plan(self._config, settings.event_settings, self._brokers, self.partitions, settings.dead_letter_topic)
        self._query = Query(spark, plan, self.reached, settings.source_options)

    def step(self) -> None:
        """Take in the tasks' reports, and sweep a little. Cheap enough for many times a second."""
        reports = self._query.reports() if self._query else []
        self._meter.add(reports)
        for report in reports:
            self._rise(report.reached)
        self.swept = next(self._sweep, True) is True

    def check(self) -> None:
        """Make sure that Kafka and Redis are as this run left them, then record its progress."""
        batch, ends = self._query.finished() if self._query else (-1, {})
        self.step()  # After `finished`, so that `reached` covers every record before those ends.
        self._meter.close_through(batch)
        watched = self._brokers.partitions([*self._settings.topics, self._erasures.topic])
        if watched != sorted(self.partitions + self._erasure_partitions):
            raise RetryableError("a topic has gained partitions or was recreated")
        self._verify_redis(ends)

        self._erasures.record()
        self.latest = self._brokers.latest(watched)
        for partition in self._erasure_partitions:
            if (start := self.reached[partition.source]) < (end := self.latest[partition.source]):
                self._erasures.enforce(self._writer.store, self._writer.codec, partition, start, end)
                self.reached[partition.source] = end

        self._checkpoint.entries.metadata |= self._metadata.read()
        self._checkpoint.save()
        self._mirror()
        self._meter.status.lag = sum(max(self.latest[p.source] - self.reached[p.source], 0) for p in self.partitions)
        self._meter.measure_rate()
        self.publish()

    def publish(self) -> None:
        self._meter.status.at = epoch_ms()
        self._client.set(self._keys.status, msgspec.json.encode(self._meter.status))

    def close(self) -> None:
        with closing(self._client), closing(self._writer.store.client):
            if self._query:
                self._query.stop()
            self._meter.close_through(float("inf"))

    def _resume(self, markers: Progress, accept_loss: bool) -> list[str]:
        entries = self._checkpoint.entries
        earliest = self._brokers.earliest(self.partitions + self._erasure_partitions)
        latest = self._brokers.latest(self.partitions)
        plan = resumption(self.partitions, markers.applied, entries, earliest, latest)
        if plan.losses:
            missing = f"The profiles lack searches that cannot be read again: {'; '.join(plan.losses)}."
            if not accept_loss:
                raise UserError(f"{missing} To go on without them, start once with --accept-loss.")
            log.warning("%s Going on without them.", missing)
        if plan.replays:
            again = " Run the backfill again too." if "cutoff" in entries.metadata else ""
            log.warning("Redis has lost data. Replaying %s.%s", "; ".join(plan.replays), again)
        self.reached = plan.start | {
            p.source: max(markers.applied(p.source) or 0, earliest[p.source]) for p in self._erasure_partitions
        }
        entries.origin = {source: earliest[source] for source in plan.start} | entries.origin
        self._checkpoint.save()
        truncated = {source: end for source, end in latest.items() if (markers.applied(source) or 0) > end}
        return markers.settle(self.reached | plan.written_off, truncated)

    def _verify_redis(self, ends: dict[str, int]) -> None:
        """Notices a rollback even while no search arrives. Then markers pass over what holds no record."""
        store = self._writer.store
        store.refresh()
        write = Transaction(store, list(self.reached))
        if any(min(write.applied[source]) < offset for source, offset in self.reached.items()):
            raise RetryableError("Redis has gone back to an earlier state")
        write.commit(ends)
        self._rise(ends)
        if (slots := [shard.slots for shard in store.shards]) != self._slots:
            claim_slots(store.markers, store.shards)
            self._slots = slots

    def _rise(self, offsets: dict[str, int]) -> None:
        self.reached |= {source: max(offset, self.reached[source]) for source, offset in offsets.items()}
        self._checkpoint.advance(offsets)

    def _mirror(self) -> None:
        """For lag tools only: the job never reads these back, so a failure must not stop it."""
        group = self._settings.group or self._keys.prefix
        if self._query and self.reached != self._mirrored:
            try:
                self._brokers.mirror(
                    group, {partition: self.reached[partition.source] for partition in self.partitions}
                )
                self._mirrored = dict(self.reached)
            except KafkaError as error:
                if not (error.retriable or self._mirror_failed):
                    log.warning("Cannot mirror offsets to the consumer group %r: %s", group, error)
                    self._mirror_failed = True
