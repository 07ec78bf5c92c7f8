"""Copies the job's offsets to a consumer group, for lag tools. The job never reads them back."""

import logging

from kafka.errors import KafkaError

from streaming.kafka.brokers import Brokers, Partition

log = logging.getLogger(__name__)


class OffsetMirror:
    def __init__(self, brokers: Brokers, group: str) -> None:
        self._brokers, self._group, self._warned = brokers, group, False
        self._mirrored: dict[Partition, int] = {}

    def update(self, offsets: dict[Partition, int]) -> None:
        """A failure does not stop the job."""
        try:
            if offsets != self._mirrored:
                self._brokers.mirror(self._group, offsets)
                self._mirrored = offsets
        except KafkaError as error:
            if not (error.retriable or self._warned):
                log.warning("Cannot mirror offsets to the consumer group %r: %s", self._group, error)
                self._warned = True
