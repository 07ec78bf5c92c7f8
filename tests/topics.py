"""New topics with given records, and commands run in the test's own process."""

import uuid
from contextlib import closing

import pytest
from kafka import KafkaProducer

from interests.cli import main


def topic_of(kafka, values, key=None, partitions=1):
    """The name of a new topic that holds these values, dealt out to its partitions in turn."""
    name = uuid.uuid4().hex
    kafka.create_topic(name, partitions)
    with closing(KafkaProducer(bootstrap_servers=kafka.address, linger_ms=20)) as producer:
        receipts = [producer.send(name, value, key, partition=n % partitions) for n, value in enumerate(values)]
        for receipt in receipts:
            receipt.get(30)
    return name


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code or 0
