from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer
from redis import Redis

from interests.errors import UserError
from streaming.local.broker import Broker
from streaming.local.redis_server import RedisServer


def test_redis_restarted_after_a_kill_has_the_same_port_and_its_last_snapshot(tmp_path):
    with RedisServer(tmp_path) as server, Redis.from_url(server.url) as client:
        client.set("saved", 1)
        client.save()
        client.set("unsaved", 1)
        server.kill()
        server.start()
        assert Redis.from_url(server.url).keys() == [b"saved"]


def test_a_server_that_cannot_start_says_why_in_its_own_words(tmp_path):
    with pytest.raises(UserError, match="no-such-option"):
        RedisServer(tmp_path, "--no-such-option", "yes").start()


def test_a_redis_on_path_that_is_too_old_gives_way_to_a_recent_one(tmp_path, monkeypatch):
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho Redis server v=6.0.16")
    (tmp_path / "redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with RedisServer(tmp_path) as server:
        assert int(Redis.from_url(server.url).info()["redis_version"].split(".")[0]) >= 7


def test_a_taken_port_is_not_mistaken_for_our_server(tmp_path, redis_server):
    with pytest.raises(UserError, match="is taken"):
        RedisServer(tmp_path, port=redis_server.port).start()


@pytest.mark.slow
def test_a_killed_broker_in_a_chinese_folder_comes_back_with_only_the_committed_records(tmp_path):
    with Broker(tmp_path / "数据 一") as broker:
        broker.create_topic("kept", partitions=1)
        producer = KafkaProducer(bootstrap_servers=broker.address, transactional_id="one")
        producer.init_transactions()
        for value, end in ((b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)):
            producer.begin_transaction()
            producer.send("kept", value).get(30)
            end()
        producer.close()
        assert first_committed(broker) == b"committed"  # A commit is acknowledged before its marker is written.
        broker.kill()
        broker.start()
        assert first_committed(broker) == b"committed"


def first_committed(broker):
    reading = {"auto_offset_reset": "earliest", "isolation_level": "read_committed", "consumer_timeout_ms": 30_000}
    with closing(KafkaConsumer("kept", bootstrap_servers=broker.address, **reading)) as consumer:
        return next(consumer).value
