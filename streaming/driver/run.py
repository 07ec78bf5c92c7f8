"""One undisturbed stretch of streaming: from where Redis stands, with one model and one set of partitions."""

from contextlib import closing

from interests.errors import RetryableError
from interests.model.linear import Model
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.erasures import Erasures
from streaming.driver.meter import Meter
from streaming.driver.recovery import recover
from streaming.driver.sweep import sweep
from streaming.engines.interface import Engine, Outcome
from streaming.kafka.brokers import Brokers
from streaming.pipeline.worker import Plan
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.settings import StreamSettings
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress


class Run:
    """Any method may raise; the answer is always a new run."""

    def __init__(
        self, plan: Plan, erasures: Erasures, reached: dict[str, int], checkpoint: Checkpoint, meter: Meter
    ) -> None:
        self._plan, self._erasures, self._checkpoint, self._meter = plan, erasures, checkpoint, meter
        self._writer = ProfileWriter(plan.config)
        self.client, self.keys, self.partitions = self._writer.store.client, plan.config.keys, plan.partitions
        self._metadata = Metadata(self.client, self.keys)
        self._sweep, self.swept = sweep(plan.config, self._writer, self._metadata), False
        self._engine: Engine | None = None
        self.reached = reached
        """For each source, the offset before which Redis holds everything."""
        self.latest: dict[str, int] = {}

    def start(self, engine: Engine) -> None:
        self._engine = engine
        engine.start(self._plan, self.reached)

    def step(self, thorough: bool = False) -> Outcome:
        """Take in the workers' reports, and sweep a little. Cheap enough for many times a second."""
        outcome = self._engine.poll(thorough) if self._engine else Outcome([], -1, {})
        self._meter.add(outcome.reports)
        self._meter.close_through(outcome.finished_batch)
        for report in outcome.reports:
            self._advance(report.reached)
        self.swept = next(self._sweep, True) is True
        return outcome

    def check(self) -> None:
        """Make sure that Kafka and Redis are as this run left them, then record its progress."""
        ends, brokers, erasures = self.step(thorough=True).ends, self._plan.brokers, self._erasures
        watched = sorted(self.partitions + erasures.partitions)
        if brokers.partitions({partition.topic for partition in watched}) != watched:
            raise RetryableError("a topic has gained partitions or was recreated")
        self._writer.store.confirm(self.reached, ends)
        self._advance(ends)
        erasures.record()
        self.latest = brokers.latest(watched)
        self.reached |= erasures.apply(self._writer, self.reached, self.latest)
        self._checkpoint.entries.metadata |= self._metadata.read()
        self._checkpoint.save()
        self._meter.measure(lag=sum(max(self.latest[p.source] - self.reached[p.source], 0) for p in self.partitions))
        self._meter.publish(self.client, self.keys)

    def close(self) -> None:
        with closing(self.client):
            if self._engine:
                self._engine.stop()
            self._meter.close_through(float("inf"))

    def _advance(self, offsets: dict[str, int]) -> None:
        self.reached |= {source: max(offset, self.reached[source]) for source, offset in offsets.items()}
        self._checkpoint.advance(offsets)


def open_run(
    settings: StreamSettings, model: Model, brokers: Brokers, checkpoint: Checkpoint, meter: Meter, accept_loss: bool
) -> Run:
    """Put Redis in order, and return a run that is ready to start."""
    redis, profiles = settings.redis_settings, settings.profile_settings
    keys, partitions = Keys(redis.prefix), brokers.partitions(settings.topics)
    client = connect(redis.redis, redis.password, retries=0)
    metadata, erasures = Metadata(client, keys), Erasures(client, keys, brokers)
    metadata.open(profiles.half_life_ms, checkpoint.entries.metadata)
    metadata.put("kafka", settings.kafka_settings.kafka)
    erasures.create_topic()
    progress = Progress(client, keys)
    reached, progress_keys = recover(progress, checkpoint, brokers, partitions, erasures.partitions, accept_loss)
    lists = metadata.category_lists(model.categories, model.excluded)
    config = WriterConfig(model, lists, profiles, redis.redis, redis.password, keys, progress_keys)
    plan = Plan(config, settings.event_settings, brokers, partitions, settings.dead_letter_topic)
    run = Run(plan, erasures, reached, checkpoint, meter)
    run.check()  # Erasures are back in place before any search is replayed.
    return run
