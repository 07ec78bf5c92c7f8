"""Starts run after run, each from where Redis stands: the one answer to every fault."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from interests.errors import EngineError, RetryableError
from interests.profiles.connection import REDIS_ERRORS, address, connect, explained
from interests.profiles.keys import Keys
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.meter import Meter
from streaming.driver.metrics import serve_metrics
from streaming.driver.mirror import OffsetMirror
from streaming.driver.models import CurrentModel
from streaming.driver.run import Run, open_run
from streaming.driver.sample import check_sample
from streaming.engines.interface import Engine
from streaming.events.parser import EventParser
from streaming.kafka.brokers import KAFKA_ERRORS, Brokers, MissingTopicError, Partition
from streaming.settings import StreamSettings
from streaming.store.metadata import Metadata
from streaming.store.preflight import check_redis
from streaming.store.progress import Progress

STEP_SECONDS = 0.05
CHECK_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 5.0
MOST_FAILURES_IN_A_ROW = 8
RETRYABLE_ERRORS = (RetryableError, EngineError, MissingTopicError, *KAFKA_ERRORS, *REDIS_ERRORS)
log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, settings: StreamSettings, until_caught_up: bool, erasure_keys: Keys | None = None) -> None:
        """Erasures are kept under `erasure_keys`: by default, with the profiles."""
        EventParser(settings.event_settings)
        self._settings, self._keys = settings, Keys(settings.redis_settings.prefix)
        self._erasure_keys = erasure_keys or self._keys
        self.current = CurrentModel(settings.model)
        self.brokers = Brokers(settings.kafka_settings, settings.source_options)
        self._checkpoint = Checkpoint(settings.checkpoint, self._keys.prefix)
        self._meter = Meter(settings)
        self._mirror = OffsetMirror(self.brokers, settings.group or self._keys.prefix)
        self._run: Run | None = None
        self._backlog_end: dict[str, int] | None = {} if until_caught_up else None

    def prepare(self) -> Run:
        """Whatever is wrong at the start fails here, within seconds, before an engine is launched."""
        settings, redis = self._settings, self._settings.redis_settings
        check_redis(redis, settings.profile_settings.accept_eviction)
        partitions = self.brokers.topics(settings.topics)
        if settings.dead_letter_topic:
            self.brokers.topics([settings.dead_letter_topic])
        serve_metrics(self._meter, settings.metrics)
        with explained(redis.redis), self.brokers.explained(), connect(redis.redis, redis.password) as client:
            Metadata(client, self._keys).check_half_life(settings.profile_settings.half_life_ms)
            progress = Progress(client, self._keys)
            starts = {partition.source: progress.applied(partition.source) or 0 for partition in partitions}
            check_sample(self.brokers, partitions, starts, settings.event_settings)
            self._warn_of_unseen_losses(partitions, first_start=not progress.sources)
            run = self._open_run()
        # These flags answer for what was found at this start, and for nothing that happens later.
        self._settings = replace(self._settings, accept_loss=False, new_topic=None)
        if self._backlog_end is not None:
            self._backlog_end |= run.latest
        topics = ", ".join(settings.topics)
        log.info("Streaming %s at %s into %s", topics, settings.kafka_settings.kafka, address(redis.redis))
        return run

    @property
    def caught_up(self) -> bool:
        """Never, unless the job is to stop at the backlog's end."""
        if (ends := self._backlog_end) is None or not (run := self._run) or not run.swept:
            return False
        return all(run.reached[source] >= ends.setdefault(source, end) for source, end in run.latest.items())

    def supervise(self, engine: Engine) -> None:
        status = self._meter.status
        faults = failures = 0
        while True:
            records = status.records
            try:
                if self._watch(self._run or self._open_run(), engine):
                    return
                self._end_run()
            except RETRYABLE_ERRORS as fault:
                status.restarts += status.state == "running"
                self._end_run()
                faults, failures = (0, 0) if status.records > records else (faults + 1, failures)
                failures += isinstance(fault, EngineError)
                if failures >= MOST_FAILURES_IN_A_ROW:
                    raise
                log.warning("Interrupted, and resuming from Redis: %s", fault)
                self._announce("recovering", str(fault))
                self.brokers.close()
                time.sleep(min(0.1 * 2 ** min(faults, 10), LONGEST_PAUSE_SECONDS))

    def close(self) -> None:
        self._end_run()
        self._announce("stopped", "")
        self.brokers.close()

    def _warn_of_unseen_losses(self, partitions: list[Partition], first_start: bool) -> None:
        for topic in self._settings.topics:
            if self.brokers.configs(topic).get("unclean.leader.election.enable") == "true":
                log.warning("The topic %r allows unclean leader election, which can lose searches unseen.", topic)
        first_start &= not (self._checkpoint.entries.origin or self._keys.is_rebuild)
        if first_start and any(self.brokers.earliest(partitions).values()):
            log.warning("This is a first start, and Kafka has already deleted older records. They are in no profile.")

    def _watch(self, run: Run, engine: Engine) -> bool:
        """True once the job is done; False if it needs a new run for a new model."""
        run.start(engine)
        next_check = 0.0
        while True:
            run.step()
            if time.monotonic() >= next_check or self.caught_up:
                run.check()
                self._mirror.update({partition: run.reached[partition.source] for partition in run.partitions})
                if self.caught_up or self.current.refresh():
                    return self.caught_up
                next_check = time.monotonic() + CHECK_SECONDS
            time.sleep(STEP_SECONDS if run.swept else 0)

    def _open_run(self) -> Run:
        self._meter.status.model = self.current.model.version
        self._run = open_run(
            self._settings, self.current.model, self.brokers, self._checkpoint, self._meter, self._erasure_keys
        )
        profiles = self._run.writer.config.settings
        if (half_life := profiles.half_life) != self._settings.profile_settings.half_life:
            log.warning(
                "A rebuild has changed the half-life. Start with --half-life %.10gs from now on.",
                half_life / timedelta(seconds=1),
            )
            self._settings = replace(self._settings, profile_settings=profiles)
        return self._run

    def _end_run(self) -> None:
        if run := self._run:
            self._run = None
            run.close()

    def _announce(self, state: str, fault: str) -> None:
        """Leave a heartbeat while no run does, if Redis takes it."""
        redis, meter = self._settings.redis_settings, self._meter
        meter.status.state, meter.status.rate = state, 0.0  # type: ignore[assignment]

        def publish() -> None:
            with suppress(*REDIS_ERRORS), connect(redis.redis, redis.password, retries=0) as client:
                meter.publish(client, self._keys, fault)

        publish()
        if fault:  # Kafka may take seconds to fail, so the state goes out first.
            with suppress(*KAFKA_ERRORS, MissingTopicError):
                meter.measure(
                    self.brokers.log_end(self.brokers.partitions(self._settings.topics)),
                    self._checkpoint.entries.reached,
                )
                publish()
