"""Reads committed records from given offsets, as Arrow batches, for the engine that has no JVM.

kafka-python makes the connections and speaks the protocol. Its own consumer is not used, because it builds an object
for each record and bounds what it returns by count, not by size.
"""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any
from uuid import UUID

import pyarrow as pa
from kafka import IsolationLevel, errors
from kafka.net import KafkaConnectionManager, NetworkSelector
from kafka.protocol.consumer import FetchRequest

from interests.errors import UserError
from streaming.kafka.brokers import REQUEST_MS, Brokers, Partition
from streaming.kafka.connection import CONNECT_MS
from streaming.kafka.large_reads import LARGE_READS
from streaming.kafka.record_batches import Batch, committed_batches, to_arrow

POLL_BYTES = 4 << 20
# By the names of Kafka's Java client. The sizes are of compressed data, for each broker and each partition.
FETCH_OPTIONS = {
    "fetch.max.bytes": 4 << 20,
    "max.partition.fetch.bytes": 2 << 20,
    "fetch.min.bytes": 1,
    "fetch.max.wait.ms": 500,
}
FETCH_BY_TOPIC_ID = 13  # The version of the request, from Kafka 3.1, that names topics by id.
NEWEST_FETCH = 16
NO_SESSION, NEW_SESSION = -1, 0
STALE_ROUTE = (
    errors.NotLeaderForPartitionError,
    errors.FetchSessionIdNotFoundError,
    errors.InvalidFetchSessionEpochError,
)
RETRY_SECONDS = 0.05
log = logging.getLogger(__name__)


def open_consumer(
    brokers: Brokers, start_offsets: Mapping[Partition, int], extra_options: Mapping[str, str] | None = None
) -> "Consumer":
    """`extra_options` are those of --kafka-option."""
    options = dict(FETCH_OPTIONS)
    for name, value in (extra_options or {}).items():
        if (name := name.removeprefix("kafka.")) in options:
            if not value.isdecimal():
                raise UserError(f"--kafka-option {name} takes a whole number.")
            options[name] = int(value)
        elif name not in brokers.java_options:
            log.warning("--kafka-option %s applies only to --engine spark.", name)
    consumer = Consumer(brokers, start_offsets, options)
    try:
        consumer.connect()
    except BaseException:
        consumer.close()
        raise
    return consumer


class Consumer:
    """Joins no group and has no thread. After any error, open a new one.

    Every record returned is from the topic with the partition's id, never from one recreated under its name.
    """

    def __init__(self, brokers: Brokers, start_offsets: Mapping[Partition, int], options: Mapping[str, int]) -> None:
        self._brokers, self._options = brokers, options
        self._partitions, self._positions = list(start_offsets), list(start_offsets.values())
        self._ends = list(self._positions)
        self._places = {
            (topic, partition.number): place
            for place, partition in enumerate(self._partitions)
            for topic in (partition.topic, UUID(partition.topic_id))
        }
        config = brokers.options | {
            "request_timeout_ms": REQUEST_MS + options["fetch.max.wait.ms"],
            "receive_message_max_bytes": 2**31 - 1,
            "proxy_url": LARGE_READS,
        }
        self._network = NetworkSelector()
        self._connections = KafkaConnectionManager(self._network, **config)
        self._led: dict[int, list[int]] = defaultdict(list)
        self._fetches: dict[int, Any] = {}
        # In a session, by its id and next epoch, a request and its answer name only the partitions that changed.
        self._sessions: dict[int, tuple[int, int]] = {}
        # Responses wait here still compressed, at most one from each broker.
        self._responses: deque[Iterator[tuple[int, Batch]]] = deque()

    def connect(self) -> None:
        self._connections.bootstrap(CONNECT_MS)
        self._start_fetching()

    def poll(self, timeout: float) -> list[tuple[int, pa.RecordBatch]]:
        """Each partition's place in `start_offsets` and its next records: at most POLL_BYTES and one batch in all.

        Waits up to `timeout` seconds for a broker's answer.
        """
        try:
            self._receive(time.monotonic() + timeout)
        except STALE_ROUTE:
            time.sleep(RETRY_SECONDS)
            self._start_fetching()
        before, taken, size = list(self._positions), [], 0
        while self._responses and size < POLL_BYTES:
            for place, batch in self._responses[0]:
                self._positions[place] = max(self._positions[place], batch.end_offset)
                if batch.size:
                    taken.append((place, batch))
                if (size := size + len(batch.records)) >= POLL_BYTES:
                    break
            else:
                self._responses.popleft()
        self._network.poll(0)  # Sends the next requests, so that the brokers work while the caller does.
        if not taken:
            return []

        records, start, found = to_arrow([batch for _, batch in taken]), 0, []
        offsets = records["offset"].to_numpy()
        for place, batches in groupby(taken, key=lambda pair: pair[0]):
            end = start + sum(batch.size for _, batch in batches)
            # A broker sends whole batches, so the first may begin before the offset that was asked for.
            if (start := start + int(offsets[start:end].searchsorted(before[place]))) < end:
                found.append((place, records.slice(start, end - start)))
            start = end
        return found

    def positions(self) -> dict[Partition, int]:
        """The offsets before which everything has been returned, or was aborted or a transaction's marker."""
        return dict(zip(self._partitions, self._positions, strict=True))

    def backlog(self) -> int:
        """How many committed offsets lie ahead, as far as the brokers' answers so far have shown."""
        return sum(max(end - position, 0) for end, position in zip(self._ends, self._positions, strict=True))

    def close(self) -> None:
        self._connections.close()
        self._network.close()

    def _leaders(self) -> list[int]:
        described = self._brokers.describe({partition.topic for partition in self._partitions})
        if gone := [partition for partition in self._partitions if partition not in described]:
            raise errors.UnknownTopicIdError(f"{gone[0].topic} was recreated")
        return [described[partition]["leader_id"] for partition in self._partitions]

    def _start_fetching(self) -> None:
        """Afresh, from `positions`."""
        for state in (self._led, self._fetches, self._sessions, self._responses):
            state.clear()
        for place, leader in enumerate(self._leaders()):
            self._led[leader].append(place)
        for leader, places in self._led.items():
            self._fetch(leader, places)

    def _fetch(self, leader: int, asked: list[int]) -> None:
        session, epoch = self._sessions.get(leader, (0, NEW_SESSION if len(asked) > 1 else NO_SESSION))
        options, topic_type = self._options, FetchRequest.FetchTopic
        topics = []
        for (name, topic_id), places in groupby(asked, key=lambda place: self._partitions[place][::2]):
            wanted = [
                topic_type.FetchPartition(
                    partition=self._partitions[place].number,
                    fetch_offset=self._positions[place],
                    partition_max_bytes=options["max.partition.fetch.bytes"],
                )
                for place in places
            ]
            topics.append(topic_type(topic=name, topic_id=UUID(topic_id), partitions=wanted))
        request = FetchRequest(
            replica_id=-1,
            max_wait_ms=options["fetch.max.wait.ms"],
            min_bytes=options["fetch.min.bytes"],
            max_bytes=options["fetch.max.bytes"],
            isolation_level=IsolationLevel.READ_COMMITTED,
            session_id=session,
            session_epoch=epoch,
            topics=topics,
            max_version=NEWEST_FETCH,
        )
        self._fetches[leader] = self._connections.send(request, node_id=leader)

    def _receive(self, deadline: float) -> None:
        while True:
            self._network.poll(0 if self._responses else max(deadline - time.monotonic(), 0) * 1000)
            for leader, fetch in list(self._fetches.items()):
                if fetch.is_done:
                    if fetch.failed():
                        raise fetch.exception
                    self._responses.append(
                        self._batches(leader, self._answers(leader, self._fetches.pop(leader).value))
                    )
            if self._responses or time.monotonic() >= deadline:
                return

    def _answers(self, leader: int, response: Any) -> dict[int, Any]:
        """Each partition's part of a response, if none of them is an error."""
        if response.error_code:
            raise errors.for_code(response.error_code)()
        _, epoch = self._sessions.pop(leader, (0, NEW_SESSION))
        if response.session_id:
            self._sessions[leader] = response.session_id, epoch % (2**31 - 1) + 1
        by_id = response.API_VERSION >= FETCH_BY_TOPIC_ID
        if not by_id:
            self._leaders()  # Asked after the reading: if the topic is still the same one, so were the records.
        answers = {
            self._places[topic.topic_id if by_id else topic.topic, answer.partition_index]: answer
            for topic in response.responses
            for answer in topic.partitions
        }
        for place, answer in answers.items():
            if answer.error_code:
                raise errors.for_code(answer.error_code)(f"{self._partitions[place]} at {self._positions[place]}")
            self._ends[place] = answer.last_stable_offset
        return answers

    def _batches(self, leader: int, answers: dict[int, Any]) -> Iterator[tuple[int, Batch]]:
        """Once they are all taken, asks the broker for more."""
        served = set()
        for place, answer in answers.items():
            aborted = [(one.first_offset, one.producer_id) for one in answer.aborted_transactions or ()]
            for batch in committed_batches(answer.records or b"", aborted):
                served.add(place)
                yield place, batch
        # A broker fills its response in the order asked, so those just served go last. A session does that itself.
        self._led[leader].sort(key=served.__contains__)
        self._fetch(leader, sorted(served) if leader in self._sessions else self._led[leader])
