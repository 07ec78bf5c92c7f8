"""What the job asks of Kafka beside Spark's own reading: topics, their identities and offsets."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from kafka import IsolationLevel, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError, KafkaTimeoutError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code
from kafka.structs import OffsetAndMetadata

from interests.errors import UserError
from interests.settings import KafkaSettings

CONNECT_MS = 5_000
REQUEST_MS = 10_000
MECHANISMS = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}
_CLIENTS = ("_admin", "_consumer", "_producer")
# It logs every reconnection; we report the outcome instead.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class Partition(NamedTuple):
    topic: str
    number: int
    topic_id: str

    def __str__(self) -> str:
        return f"{self.topic}-{self.number}"

    @property
    def source(self) -> str:
        """The name under which offsets are stored. It has the topic's id, so a recreated topic starts afresh."""
        return f"{self.topic}/{self.topic_id}/{self.number}"

    @property
    def address(self) -> TopicPartition:
        return TopicPartition(self.topic, self.number)


class MissingTopicError(UserError):
    pass


class Brokers:
    """Connects when first asked. A pickled copy makes its own connections, and needs the certificate files too."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._password = settings.password
        self._mechanism = settings.kafka_mechanism.upper()
        tls = settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file
        self._protocol = ("SASL_" if settings.kafka_user else "") + ("SSL" if tls else "PLAINTEXT")
        if self._mechanism not in MECHANISMS:
            raise UserError(f"--kafka-mechanism must be one of {', '.join(MECHANISMS)}.")
        if settings.kafka_user and not self._password:
            raise UserError("--kafka-user needs a password: set INTERESTS_KAFKA_PASSWORD or --kafka-password-file.")
        for file in filter(None, (settings.kafka_ca_file, settings.kafka_cert_file)):
            if not file.is_file():
                raise UserError(f"There is no certificate file {file}.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CLIENTS}

    @property
    def options(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client."""
        settings = self.settings
        options = {
            "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
            "bootstrap_timeout_ms": CONNECT_MS,
            "reconnect_backoff_max_ms": 1_000,
            "security_protocol": self._protocol,
            "ssl_cafile": settings.kafka_ca_file and str(settings.kafka_ca_file),
            "ssl_certfile": settings.kafka_cert_file and str(settings.kafka_cert_file),
            "sasl_mechanism": settings.kafka_user and self._mechanism,
            "sasl_plain_username": settings.kafka_user,
            "sasl_plain_password": self._password,
        }
        return {name: value for name, value in options.items() if value}

    @property
    def java_options(self) -> dict[str, str]:
        """The same connection, as properties of Kafka's Java client."""
        settings = self.settings
        options = {"bootstrap.servers": settings.kafka, "security.protocol": self._protocol}
        for store, file in (("truststore", settings.kafka_ca_file), ("keystore", settings.kafka_cert_file)):
            options |= {f"ssl.{store}.type": "PEM", f"ssl.{store}.location": str(file)} if file else {}
        if settings.kafka_user and self._password:
            user, password = (
                text.replace("\\", "\\\\").replace('"', '\\"') for text in (settings.kafka_user, self._password)
            )
            login = f'{MECHANISMS[self._mechanism]} required username="{user}" password="{password}";'
            options |= {"sasl.mechanism": self._mechanism, "sasl.jaas.config": login}
        return options

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn Kafka's errors into one message for the user."""
        try:
            yield
        except KafkaError as error:
            hint = " Check the address, and the TLS and SASL settings." if isinstance(error, KafkaTimeoutError) else ""
            raise UserError(f"Cannot use Kafka at {self.settings.kafka}: {error}.{hint}") from error

    def topics(self, names: Iterable[str]) -> list[Partition]:
        """As `partitions`, with every failure explained."""
        with self.explained():
            return self.partitions(names)

    def partitions(self, topics: Iterable[str]) -> list[Partition]:
        found = []
        for topic in self._admin.describe_topics(list(topics)):
            if topic["error_code"] == UnknownTopicOrPartitionError.errno:
                raise MissingTopicError(f"Kafka at {self.settings.kafka} has no topic {topic['name']!r}.")
            if topic["error_code"]:
                raise for_code(topic["error_code"])(topic["name"])
            if not topic.get("topic_id"):
                raise UserError(
                    "This Kafka gives topics no id, so a recreated one would go unnoticed. Use 2.8 or later."
                )
            numbers = (partition["partition_index"] for partition in topic["partitions"])
            found += [Partition(topic["name"], number, str(topic["topic_id"])) for number in numbers]
        return sorted(found)

    def earliest(self, partitions: list[Partition]) -> dict[str, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def latest(self, partitions: list[Partition]) -> dict[str, int]:
        """The end of what is committed: an open transaction holds it back."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    def read(self, partition: Partition, start: int, end: int) -> Iterator[Any]:
        """The committed records from `start` to before `end`."""
        consumer = self._consumer
        consumer.assign([partition.address])
        consumer.seek(partition.address, start)
        stalled_ms = 0
        while (position := consumer.position(partition.address, timeout_ms=REQUEST_MS)) < end:
            for records in consumer.poll(timeout_ms=20).values():
                yield from (record for record in records if record.offset < end)
            stalled_ms = stalled_ms + 20 if consumer.position(partition.address) == position else 0
            if stalled_ms > REQUEST_MS:
                raise KafkaTimeoutError(f"no answer for {partition.topic} at offset {position}")

    def write(self, topic: str, records: Iterable[dict[str, Any]]) -> None:
        """Return once every in-sync replica has the records."""
        receipts = [self._producer.send(topic, **record) for record in records]
        for receipt in receipts:
            receipt.get(timeout=3 * REQUEST_MS / 1000)

    def create(self, topic: str, configs: dict[str, str]) -> None:
        """Make a topic of one partition, unless it exists."""
        try:
            self.partitions([topic])
        except MissingTopicError:
            wanted = {topic: {"num_partitions": 1, "configs": configs}}
            try:
                self._admin.create_topics(wanted, wait_for_metadata=True)
            except TopicAlreadyExistsError:
                self._admin.wait_for_topics([topic])

    def mirror(self, group: str, offsets: Mapping[Partition, int]) -> None:
        wanted = {partition.address: OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
        for outcome in self._admin.alter_group_offsets(group, wanted).values():
            if outcome.errno:
                raise outcome()

    def close(self) -> None:
        """Drop the connections; the next call makes new ones."""
        for name in _CLIENTS:
            if client := self.__dict__.pop(name, None):
                client.close(timeout=0) if name == "_producer" else client.close()

    def _offsets(self, partitions: list[Partition], spec: OffsetSpec) -> dict[str, int]:
        wanted = {partition.address: spec for partition in partitions}
        found = self._admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED, timeout_ms=REQUEST_MS)
        return {partition.source: found[partition.address].offset for partition in partitions}

    @cached_property
    def _admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(**self.options, request_timeout_ms=REQUEST_MS)

    @cached_property
    def _consumer(self) -> KafkaConsumer:
        return KafkaConsumer(
            **self.options,
            isolation_level="read_committed",
            auto_offset_reset="none",
            allow_auto_create_topics=False,
            enable_auto_commit=False,
            fetch_max_wait_ms=10,
            max_partition_fetch_bytes=32_768,  # Mostly, one record is wanted.
        )

    @cached_property
    def _producer(self) -> KafkaProducer:
        return KafkaProducer(**self.options, acks="all", max_block_ms=REQUEST_MS)
