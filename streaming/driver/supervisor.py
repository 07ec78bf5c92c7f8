"""The stream job: run after run, each begun from where Redis stands, through any fault."""

import logging
import signal
import time
from contextlib import closing, suppress

from kafka.errors import KafkaError
from pyspark.sql import SparkSession

from interests.errors import RetryableError, UserError
from interests.flags import Flags
from interests.model.versions import ModelFolder
from interests.profiles.connection import REDIS_ERRORS, address, explained
from interests.runtime.cache import DownloadSettings
from interests.spark.session import SPARK_GONE, spark_session
from streaming.driver.checkpoint import Checkpoint
from streaming.driver.meter import Meter
from streaming.driver.metrics import serve_metrics
from streaming.driver.run import Run
from streaming.engines.spark import QueryFailed
from streaming.events.parser import EventParser
from streaming.kafka.brokers import Brokers, MissingTopicError
from streaming.settings import StreamSettings
from streaming.store.preflight import check_redis

STEP_SECONDS = 0.05
CHECK_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 5.0
MOST_FAILURES_IN_A_ROW = 8
RETRYABLE_ERRORS = (RetryableError, QueryFailed, MissingTopicError, KafkaError, *REDIS_ERRORS)
log = logging.getLogger(__name__)


def stream(settings: Flags[StreamSettings], *, downloads: Flags[DownloadSettings] = DownloadSettings()) -> int:
    """Turn searches in Kafka into profiles in Redis."""
    downloads.export()
    job = _Job(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if job.caught_up:
            job.close()
            return 0
        with spark_session("interests stream", kafka=True) as spark, closing(job):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # Spark's own would cancel jobs first.
            job.supervise(spark)
    except KeyboardInterrupt:
        return 130 if settings.until_caught_up else 0
    except (QueryFailed, *SPARK_GONE) as error:
        log.error("Spark cannot go on: %s", error)
        return 1
    return 0


class _Job:
    def __init__(self, settings: StreamSettings) -> None:
        """Whatever is wrong at the start fails here, within seconds, before the JVM is launched."""
        self._settings = settings
        redis = settings.redis_settings
        EventParser(settings.event_settings)
        _ = settings.source_options
        self._models = ModelFolder(settings.model)
        self._model = self._models.load()
        self._refused = ""
        self._brokers = Brokers(settings.kafka_settings)
        check_redis(redis, settings.profile_settings.accept_eviction)
        self._brokers.topics([*settings.topics, *filter(None, [settings.dead_letter_topic])])
        self._checkpoint = Checkpoint(settings.checkpoint, redis.prefix)
        self._meter = Meter()
        self._meter.status.model = self._model.version
        serve_metrics(self._meter, settings.metrics)
        with explained(redis.redis), self._brokers.explained():
            self._run: Run | None = self._new_run(settings.accept_loss)
        self._backlog_end = self._run.latest if settings.until_caught_up else None
        topics = ", ".join(settings.topics)
        log.info("Streaming %s at %s into %s", topics, settings.kafka_settings.kafka, address(redis.redis))

    @property
    def caught_up(self) -> bool:
        """Never, unless the job is to stop at the backlog's end."""
        if (ends := self._backlog_end) is None or not (run := self._run) or not run.swept:
            return False
        return all(offset >= ends.setdefault(source, run.latest[source]) for source, offset in run.reached.items())

    def supervise(self, spark: SparkSession) -> None:
        status = self._meter.status
        faults = failures = 0
        while True:
            batches = status.batches
            try:
                run = self._run = self._run or self._new_run(accept_loss=False)
                run.start(spark)
                status.state = "running"
                if self._watch(run):
                    return
                self._end_run()
            except RETRYABLE_ERRORS as fault:
                status.restarts += status.state == "running"
                faults, failures = (0, 0) if status.batches > batches else (faults + 1, failures)
                failures += isinstance(fault, QueryFailed)
                if failures >= MOST_FAILURES_IN_A_ROW:
                    raise
                log.warning("RetryableError, and resuming from Redis: %s", fault)
                status.state = "recovering"
                self._end_run()
                self._brokers.close()
                time.sleep(min(0.1 * 2 ** min(faults, 10), LONGEST_PAUSE_SECONDS))
                if spark.sparkContext._jsc.sc().isStopped():
                    raise QueryFailed("it was stopped") from None

    def close(self) -> None:
        self._meter.status.state = "stopped"
        self._end_run()
        self._brokers.close()

    def _new_run(self, accept_loss: bool) -> Run:
        return Run(self._settings, self._model, self._brokers, self._checkpoint, self._meter, accept_loss)

    def _end_run(self) -> None:
        if run := self._run:
            self._run = None
            run.close()
            with suppress(*REDIS_ERRORS):
                run.publish()

    def _watch(self, run: Run) -> bool:
        """True at the backlog's end, if that is where to stop; False for a new model."""
        next_check = 0.0
        while True:
            run.step()
            if time.monotonic() >= next_check or self.caught_up:
                run.check()
                if self.caught_up:
                    return True
                if self._take_new_model():
                    return False
                next_check = time.monotonic() + CHECK_SECONDS
            time.sleep(STEP_SECONDS if run.swept else 0)

    def _take_new_model(self) -> bool:
        try:
            if (version := self._models.current_version()) == self._model.version:
                return False
            self._model = self._models.load(version)
        except UserError as refusal:
            if str(refusal) != self._refused:
                log.error("Keeping model %s. %s", self._model.version, refusal)
            self._refused = str(refusal)
            return False
        log.info("Taking up model %s", version)
        self._meter.status.model, self._refused = version, ""
        return True
