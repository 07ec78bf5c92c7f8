import json
import random
import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from interests.errors import UserError
from interests.settings import KafkaSettings
from streaming.commands.send import send
from streaming.kafka.brokers import Brokers
from streaming.local.broker import Broker

HEADER = "user_id,query,ts\n"
GOOD = "".join(f"{n % 9:03},猫粮 {n},{1706702700 + n}\n" for n in range(50))


def records(kafka, topic):
    with closing(Brokers(KafkaSettings(kafka=kafka.address))) as brokers:
        partitions = brokers.topics([topic])
        ends = brokers.latest(partitions)
        return [record for one in partitions for record in brokers.read(one, 0, ends[one.source])]


def send_text(kafka, tmp_path, topic, content, **options):
    (tmp_path / "log.csv").write_text(HEADER + content, "utf-8")
    send(str(tmp_path / "log.csv"), topic=topic, connection=KafkaSettings(kafka=kafka.address), **options)


def test_a_log_arrives_keyed_by_user_in_order_and_stamped_with_the_time_of_sending(kafka, run, tmp_path):
    kafka.create_topic("send-log")
    (tmp_path / "log.csv").write_bytes((HEADER + GOOD + "001,,1706702700\n").encode("gbk"))
    started = time.time()
    done = run("send", tmp_path / "log.csv", "--kafka", kafka.address, "--topic", "send-log")
    assert (done.returncode, done.stdout) == (0, "Sent 50 searches to send-log.\n")
    assert "rows with no query: 1" in done.stderr
    sent = records(kafka, "send-log")
    assert [json.loads(record.value) for record in sent if record.key == b"007"] == [
        {"user_id": "007", "query": f"猫粮 {n}", "ts": (1706702700 + n) * 1000} for n in range(7, 50, 9)
    ]
    assert len(sent) == 50
    assert min(record.timestamp for record in sent) >= started * 1000


def test_a_user_goes_to_the_partition_that_any_other_producer_picks(kafka, tmp_path):
    kafka.create_topic("send-partitions", partitions=7)
    send_text(kafka, tmp_path, "send-partitions", GOOD)
    ours = {record.key: record.partition for record in records(kafka, "send-partitions")}
    with closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer:
        assert ours == {key: producer.send("send-partitions", b"{}", key).get(10).partition for key in ours}


def test_a_log_with_a_bad_row_sends_nothing_until_the_user_accepts_that(kafka, tmp_path):
    kafka.create_topic("send-bad")
    with pytest.raises(UserError, match=r"(?s)Nothing was sent.*line 52 'yesterday'"):
        send_text(kafka, tmp_path, "send-bad", GOOD + "1,cat,yesterday\n")
    assert records(kafka, "send-bad") == []
    send_text(kafka, tmp_path, "send-bad", GOOD + "1,cat,yesterday\n", skip_bad_rows=True)
    assert len(records(kafka, "send-bad")) == 50


def test_batches_too_large_for_the_topic_are_split_and_a_record_too_large_is_an_error(kafka, tmp_path):
    with closing(KafkaAdminClient(bootstrap_servers=kafka.address)) as admin:
        small = {"num_partitions": 1, "configs": {"max.message.bytes": "400"}}
        admin.create_topics({"send-small": small}, wait_for_metadata=True)
    send_text(kafka, tmp_path, "send-small", GOOD)
    assert [json.loads(record.value)["query"] for record in records(kafka, "send-small")] == [
        f"猫粮 {n}" for n in range(50)
    ]
    with pytest.raises(UserError, match="Kafka did not take search 2 of 2"):
        send_text(kafka, tmp_path, "send-small", f"1,cat,\n2,{random.Random(1).randbytes(500).hex()},\n")


@pytest.mark.slow
@pytest.mark.parametrize("creates", [True, False])
def test_a_new_topic_is_sent_to_only_if_the_broker_creates_topics(tmp_path, creates):
    with Broker(tmp_path / "kafka", {"auto.create.topics.enable": str(creates).lower()}) as kafka:
        if creates:
            send_text(kafka, tmp_path, "new", GOOD)
            assert len(records(kafka, "new")) == 50
        else:
            with pytest.raises(UserError, match="has no topic 'new'"):
                send_text(kafka, tmp_path, "new", GOOD)
    with pytest.raises(UserError, match="Cannot use Kafka at"):
        send_text(kafka, tmp_path, "new", GOOD)
