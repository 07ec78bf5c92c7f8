"""The peer without Spark: two confluent-kafka consumers, rjieba and fastText. No decay, and no replay guard.

python benchmarks/peers/no_spark.py MODEL KAFKA TOPIC PARTITIONS REDIS_URL
"""

import multiprocessing
import sys
from collections import Counter

import fasttext
import msgspec
import redis
import rjieba
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

TTL_SECONDS = 90 * 86_400
PROCESSES = 2
BATCH = 200_000


class Event(msgspec.Struct, gc=False):
    user_id: str
    query: str


def consume(number, model_path, kafka, topic, partitions, url):
    model, client, decode = (
        fasttext.load_model(model_path),
        redis.Redis.from_url(url),
        msgspec.json.Decoder(Event).decode,
    )
    settings = {"bootstrap.servers": kafka, "group.id": topic, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    consumer = Consumer(settings | {"queued.min.messages": 2 * BATCH})
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(number, int(partitions), PROCESSES)])
    while True:
        if events := [decode(message.value()) for message in consumer.consume(BATCH, 0.01) if not message.error()]:
            labels, _ = model.predict([" ".join(rjieba.cut(event.query)) for event in events])
            sums = Counter((event.user_id, label[0]) for event, label in zip(events, labels, strict=True))
            pipeline = client.pipeline(transaction=False)
            for (user, label), count in sums.items():
                pipeline.zincrby(f"interests:user:{user}", count, label.removeprefix("__label__"))
                pipeline.expire(f"interests:user:{user}", TTL_SECONDS)
                if len(pipeline) >= 2000:
                    pipeline.execute()
            pipeline.execute()


if __name__ == "__main__":
    for number in range(PROCESSES):
        multiprocessing.Process(target=consume, args=(number, *sys.argv[1:])).start()
