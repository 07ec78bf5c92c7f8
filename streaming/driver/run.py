"""One undisturbed stretch of streaming: from where Redis stands, with one model and one set of partitions."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

from interests.errors import RetryableError
from interests.model.linear import Model
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.meter import Meter
from streaming.driver.recovery import recover, unfinished_work
from streaming.driver.sweep import sweep
from streaming.engines.interface import Engine
from streaming.erasure.erasures import Erasures
from streaming.kafka.brokers import Brokers
from streaming.pipeline.copies import CopyGuard
from streaming.pipeline.worker import Plan
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.settings import StreamSettings
from streaming.store.cutoff import StoredCutoff
from streaming.store.metadata import Metadata
from streaming.store.preflight import check_eviction
from streaming.store.progress import Progress


class Run:
    """Any method may raise; the answer is always a new run."""

    def __init__(
        self, plan: Plan, erasures: Erasures, reached: dict[str, int], checkpoint: Checkpoint, meter: Meter
    ) -> None:
        self._plan, self._erasures, self._checkpoint, self._meter = plan, erasures, checkpoint, meter
        self.writer, self.partitions = ProfileWriter(plan.config), plan.partitions
        self._metadata = Metadata(self.writer.store.client, plan.config.keys)
        self._sweep, self.swept = sweep(self.writer, self._metadata), False
        self._engine: Engine | None = None
        self._ends: dict[str, int] = {}
        self.reached = reached
        """For each source, the offset before which Redis holds everything."""
        self.latest: dict[str, int] = {}
        """For each partition, the end of what is committed."""

    def start(self, engine: Engine) -> None:
        self._engine = engine
        engine.start(self._plan, {partition.source: self.reached[partition.source] for partition in self.partitions})

    def step(self, thorough: bool = False) -> None:
        """Take in the workers' reports, and sweep a little. Cheap enough for many times a second."""
        if self._engine:
            reports, finished_batch, ends = self._engine.poll(thorough)
            self._meter.add(reports, finished_batch)
            self._ends |= ends
            for report in reports:
                self._advance(report.reached)
        self.swept = next(self._sweep, True) is True

    def check(self) -> None:
        """Make sure that Kafka and Redis are as this run left them, then record its progress."""
        self.step(thorough=True)
        self.check_partitions()
        store, brokers = self.writer.store, self._plan.brokers
        if not self._plan.config.settings.accept_eviction:
            check_eviction(store.shards)
        store.confirm(self.reached, self._ends)
        self._advance(self._ends)
        self.reached |= self._erasures.sync(self.writer, self.reached)
        fields = self._metadata.read()
        self._checkpoint.copy_metadata(fields)
        self._checkpoint.save()
        self.latest = brokers.latest(self.partitions)
        self._meter.measure(self.log_ends(), self.reached)
        self._meter.status.state = "running" if self._engine else self._meter.status.state
        self._meter.note_unfinished(unfinished_work(fields, store.epoch))
        self._meter.publish(store.client, self._plan.config.keys)

    def log_ends(self) -> dict[str, int]:
        return self._plan.brokers.log_end(self.partitions)

    def check_partitions(self) -> None:
        watched = sorted(self.partitions + self._erasures.partitions)
        if self._plan.brokers.partitions({partition.topic for partition in watched}) != watched:
            raise RetryableError("a topic has gained partitions or was recreated")

    def close(self) -> None:
        with closing(self.writer):
            if self._engine:
                self._engine.stop()
            self._meter.close_batches()

    def _advance(self, offsets: dict[str, int]) -> None:
        self.reached |= {source: max(offset, self.reached[source]) for source, offset in offsets.items()}
        self._checkpoint.advance(offsets)


def open_run(
    settings: StreamSettings, model: Model, brokers: Brokers, checkpoint: Checkpoint, meter: Meter, erasure_keys: Keys
) -> Run:
    """Put Redis in order, and return a run that is ready to start."""
    redis, copy = settings.redis_settings, checkpoint.entries.metadata
    keys, partitions = Keys(redis.prefix), brokers.partitions(settings.topics)
    brokers.check_not_compacted(settings.topics)
    client = connect(redis.redis, redis.password, retries=0)
    # The epoch is read before the half-life, which a rebuild writes first.
    progress, metadata = Progress(client, keys), Metadata(client, keys)
    half_life = timedelta(milliseconds=metadata.open(settings.profile_settings.half_life_ms, copy))
    metadata.put("kafka", settings.kafka_settings.kafka)
    erasures = Erasures.open(client, erasure_keys, brokers, settings.topics, copy, settings.accept_loss)
    copies = CopyGuard.of(progress, StoredCutoff(client, keys), partitions, settings.new_topic)
    reached, progress_keys = recover(
        progress, checkpoint, brokers, partitions, erasures.partitions, settings.accept_loss, copies.progress()
    )
    lists = metadata.category_lists(model.categories, model.excluded)
    profiles = replace(settings.profile_settings, half_life=half_life)
    config = WriterConfig(
        model, lists, profiles, redis.redis, redis.password, keys, progress_keys, progress.epoch, erasures.times()
    )
    plan = Plan(config, settings.event_settings, brokers, partitions, settings.dead_letter_topic, copies)
    run = Run(plan, erasures, reached, checkpoint, meter)
    run.check()  # Erasures are back in place before any search is replayed.
    return run
