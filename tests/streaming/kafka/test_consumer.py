import random
import tracemalloc
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer, errors

from streaming.kafka.consumer import POLL_BYTES, open_consumer
from tests.streaming.scenario import eventually


def polls(brokers, starts, **options):
    ends = brokers.log_end(list(starts))
    with closing(open_consumer(brokers, starts, options)) as consumer:
        for _ in range(2_000):
            yield consumer.poll(0.05)
            left = sum(ends[partition.source] - position for partition, position in consumer.positions().items())
            assert consumer.backlog() == left or consumer.positions() == starts
            if not left:
                return
    pytest.fail("The consumer did not reach the end.")


def rows(brokers, starts, **options):
    found = {partition: [] for partition in starts}
    for poll in polls(brokers, starts, **options):
        for place, records in poll:
            found[list(starts)[place]] += [tuple(row.values()) for row in records.to_pylist()]
    return found


@pytest.mark.parametrize("options", [{}, {"kafka.fetch.max.bytes": "700", "kafka.max.partition.fetch.bytes": "300"}])
def test_it_reads_what_kafka_pythons_consumer_does_from_any_offset_through_transactions(brokers, new_topic, options):
    partitions = new_topic(2) + new_topic(1, {"message.timestamp.type": "LogAppendTime"})
    draw = random.Random(1)
    producers = [
        brokers.client(KafkaProducer, transactional_id=f"{partitions[0].topic}{codec}", compression_type=codec)
        for codec in (None, "zstd")
    ]
    for producer in producers:
        producer.init_transactions()
    for turn in range(4):
        for producer in producers:
            producer.begin_transaction()
        for producer in producers * 2:
            for one in draw.choices(partitions, k=20):
                producer.send(one.topic, draw.randbytes(3) * 9, draw.choice([None, b"", b"key"]), partition=one.number)
            producer.flush()
        for number, producer in enumerate(producers):
            producer.abort_transaction() if turn >> number & 1 else producer.commit_transaction()
    for producer in producers:
        producer.close()
    ends = eventually(lambda: brokers.latest(partitions) == (ends := brokers.log_end(partitions)) and ends)
    for start in (0, 3, 41):
        found = rows(brokers, dict.fromkeys(partitions, start), **options)
        for one in partitions:
            expected = [(r.offset, r.timestamp, r.key, r.value) for r in brokers.read(one, start, ends[one.source])]
            assert found[one] == expected and 0 < len(expected) < ends[one.source] - start - 20


def test_memory_is_bounded_however_well_the_records_compress(brokers, new_topic):
    partitions = new_topic(20)
    with brokers.client(KafkaProducer, compression_type="zstd", batch_size=1 << 19, linger_ms=500) as producer:
        for number in range(3_000):
            producer.send(partitions[0].topic, b"x" * 59_000, partition=number % 20)
    tracemalloc.start()
    try:
        count = sum(len(records) for poll in polls(brokers, dict.fromkeys(partitions, 0)) for _, records in poll)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 3_000 and peak < 4 * POLL_BYTES


def test_an_offset_out_of_range_raises_and_is_not_reset(brokers, new_topic):
    [partition] = new_topic()
    with closing(open_consumer(brokers, {partition: 5})) as consumer, pytest.raises(errors.OffsetOutOfRangeError):
        consumer.poll(10)


@pytest.mark.parametrize("version", [12, 16])
def test_records_of_a_recreated_topic_are_never_returned(kafka, brokers, new_topic, monkeypatch, version):
    monkeypatch.setattr("streaming.kafka.consumer.NEWEST_FETCH", version)
    [partition] = new_topic()
    with closing(open_consumer(brokers, {partition: 0})) as consumer, brokers.client(KafkaAdminClient) as admin:
        admin.delete_topics([partition.topic])
        kafka.create_topic(partition.topic, 1)
        brokers.write(partition.topic, [{"value": b"new"}])
        with pytest.raises(errors.KafkaError):
            for _ in range(20):
                assert not consumer.poll(1)
