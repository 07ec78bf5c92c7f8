"""Starts run after run, each from where Redis stands: the one answer to every fault."""

import logging
import time
from contextlib import suppress

from kafka.errors import KafkaError

from interests.errors import EngineError, RetryableError
from interests.profiles.connection import REDIS_ERRORS, address, explained
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.meter import Meter
from streaming.driver.metrics import serve_metrics
from streaming.driver.mirror import OffsetMirror
from streaming.driver.models import CurrentModel
from streaming.driver.run import Run, open_run
from streaming.engines.interface import Engine
from streaming.events.parser import EventParser
from streaming.kafka.brokers import Brokers, MissingTopicError
from streaming.settings import StreamSettings
from streaming.store.preflight import check_redis

STEP_SECONDS = 0.05
CHECK_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 5.0
MOST_FAILURES_IN_A_ROW = 8
RETRYABLE_ERRORS = (RetryableError, EngineError, MissingTopicError, KafkaError, *REDIS_ERRORS)
log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, settings: StreamSettings) -> None:
        EventParser(settings.event_settings)
        self._settings, self._current, self._meter = settings, CurrentModel(settings.model), Meter()
        self._brokers = Brokers(settings.kafka_settings)
        self._checkpoint = Checkpoint(settings.checkpoint, settings.redis_settings.prefix)
        self._mirror = OffsetMirror(self._brokers, settings.group or settings.redis_settings.prefix)
        self._run: Run | None = None
        self._backlog_end: dict[str, int] | None = None

    def prepare(self) -> None:
        """Whatever is wrong at the start fails here, within seconds, before an engine is launched."""
        settings, redis = self._settings, self._settings.redis_settings
        check_redis(redis, settings.profile_settings.accept_eviction)
        self._brokers.topics([*settings.topics, *filter(None, [settings.dead_letter_topic])])
        serve_metrics(self._meter, settings.metrics)
        with explained(redis.redis), self._brokers.explained():
            run = self._open_run(settings.accept_loss)
        self._backlog_end = run.latest if settings.until_caught_up else None
        topics = ", ".join(settings.topics)
        log.info("Streaming %s at %s into %s", topics, settings.kafka_settings.kafka, address(redis.redis))

    @property
    def caught_up(self) -> bool:
        """Never, unless the job is to stop at the backlog's end."""
        if (ends := self._backlog_end) is None or not (run := self._run) or not run.swept:
            return False
        return all(offset >= ends.setdefault(source, run.latest[source]) for source, offset in run.reached.items())

    def supervise(self, engine: Engine) -> None:
        status = self._meter.status
        faults = failures = 0
        while not self.caught_up:
            batches = status.batches
            try:
                self._watch(self._run or self._open_run(accept_loss=False), engine)
            except RETRYABLE_ERRORS as fault:
                status.restarts += status.state == "running"
                faults, failures = (0, 0) if status.batches > batches else (faults + 1, failures)
                failures += isinstance(fault, EngineError)
                if failures >= MOST_FAILURES_IN_A_ROW:
                    raise
                log.warning("Interrupted, and resuming from Redis: %s", fault)
                status.state = "recovering"
                self._end_run()
                self._brokers.close()
                time.sleep(min(0.1 * 2 ** min(faults, 10), LONGEST_PAUSE_SECONDS))

    def close(self) -> None:
        self._meter.status.state = "stopped"
        self._end_run()
        self._brokers.close()

    def _open_run(self, accept_loss: bool) -> Run:
        model = self._current.model
        self._meter.status.model = model.version
        self._run = open_run(self._settings, model, self._brokers, self._checkpoint, self._meter, accept_loss)
        return self._run

    def _end_run(self) -> None:
        if run := self._run:
            self._run = None
            run.close()
            with suppress(*REDIS_ERRORS):
                self._meter.publish(run.client, run.keys)

    def _watch(self, run: Run, engine: Engine) -> None:
        """Until the backlog's end, if that is where to stop, or a new model."""
        run.start(engine)
        self._meter.status.state = "running"
        next_check = 0.0
        while True:
            run.step()
            if time.monotonic() >= next_check or self.caught_up:
                run.check()
                self._mirror.update({partition: run.reached[partition.source] for partition in run.partitions})
                if self.caught_up:
                    return None
                if self._current.refresh():
                    return self._end_run()
                next_check = time.monotonic() + CHECK_SECONDS
            time.sleep(STEP_SECONDS if run.swept else 0)
