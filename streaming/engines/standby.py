"""Gets past records that Spark's Kafka source cannot read, such as one whose timestamp is in nanoseconds."""

import logging
import time
from collections.abc import Mapping

from interests.errors import EngineError, RetryableError
from streaming.engines.interface import Engine, Poll
from streaming.pipeline.worker import Plan

FAILURES_BEFORE_STANDBY = 2
LEAST_SECONDS = 60

log = logging.getLogger(__name__)


class WithStandby:
    """When the main engine fails twice at the same offsets, the standby reads past all that Kafka then holds."""

    def __init__(self, main: Engine, standby: Engine) -> None:
        self._main, self._standby, self._active = main, standby, main
        self._failures, self._until = 0, 0.0
        self._last_start: dict[str, int] = {}
        self._unread: dict[str, int] = {}

    def start(self, plan: Plan, offsets: Mapping[str, int]) -> None:
        if self._failures and offsets != self._last_start and self._active is self._main:
            self._failures = 1
        self._last_start = dict(offsets)
        self._active = self._standby if self._failures >= FAILURES_BEFORE_STANDBY else self._main
        if self._active is self._standby:
            log.warning("Spark has failed twice at the same offsets. Reading past them on the driver, without it.")
            latest = plan.brokers.latest(plan.partitions)
            self._unread = {source: end for source, end in latest.items() if offsets[source] < end}
            self._until = time.monotonic() + LEAST_SECONDS
        self._active.start(plan, offsets)

    def poll(self, thorough: bool) -> Poll:
        if self._active is self._standby and not self._unread and time.monotonic() > self._until:
            self._failures = 0
            raise RetryableError("handing back to Spark")
        try:
            poll = self._active.poll(thorough)
        except EngineError:
            self._failures += 1
            raise
        self._unread = {source: end for source, end in self._unread.items() if poll.ends.get(source, 0) < end}
        return poll

    def stop(self) -> None:
        self._active.stop()
