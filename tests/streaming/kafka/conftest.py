import secrets
from contextlib import closing

import pytest
from kafka import KafkaAdminClient

from interests.settings import KafkaSettings
from streaming.kafka.brokers import Brokers


@pytest.fixture
def brokers(kafka):
    with closing(Brokers(KafkaSettings(kafka=kafka.address))) as brokers:
        yield brokers


@pytest.fixture
def new_topic(brokers):
    """Makes a topic, and returns its partitions."""
    with brokers.client(KafkaAdminClient) as admin:

        def make(partitions=1, configs=None):
            name = f"t{secrets.token_hex(4)}"
            admin.create_topics(
                {name: {"num_partitions": partitions, "configs": configs or {}}}, wait_for_metadata=True
            )
            return brokers.partitions([name])

        yield make
