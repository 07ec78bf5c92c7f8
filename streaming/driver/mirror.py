"""Copies the job's offsets to a consumer group, for lag tools. The job never reads them back."""

import logging

from streaming.kafka.brokers import KAFKA_ERRORS, Brokers, Partition

FAILURES_BEFORE_WARNING = 5
log = logging.getLogger(__name__)


class OffsetMirror:
    def __init__(self, brokers: Brokers, group: str) -> None:
        self._brokers, self._group, self._failures = brokers, group, 0
        self._mirrored: dict[Partition, int] = {}

    def update(self, offsets: dict[Partition, int]) -> None:
        """A failure does not stop the job. One that lasts is logged."""
        try:
            if offsets != self._mirrored:
                self._brokers.mirror(self._group, offsets)
                self._mirrored, self._failures = offsets, 0
        except KAFKA_ERRORS as error:
            self._failures += 1
            if self._failures == FAILURES_BEFORE_WARNING:
                log.warning("Cannot mirror offsets to the consumer group %r: %s", self._group, error)
