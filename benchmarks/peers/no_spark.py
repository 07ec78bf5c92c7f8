"""The peer without Spark: two confluent-kafka consumers, rjieba and fastText. No decay, and no replay guard.

python benchmarks/peers/no_spark.py MODEL KAFKA TOPIC PARTITIONS REDIS_URL
"""

import gc
import multiprocessing
import sys
from collections import Counter

import fasttext
import msgspec
import rjieba
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from sorted_sets import add

PROCESSES = 2
BATCH = 500_000


class Event(msgspec.Struct, gc=False):
    user_id: str
    query: str


def consume(number, model_path, kafka, topic, partitions, url):
    model, decode = fasttext.load_model(model_path), msgspec.json.Decoder(Event).decode
    gc.disable()  # It would walk a batch's objects again and again.
    settings = {"bootstrap.servers": kafka, "group.id": topic, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    consumer = Consumer(settings | {"queued.min.messages": BATCH})
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(number, int(partitions), PROCESSES)])
    while True:
        messages = consumer.consume(BATCH, 0.01)
        more = messages
        while len(more) > 1000 and len(messages) < BATCH:  # A backlog.
            messages += (more := consumer.consume(BATCH - len(messages), 0.1))
        if events := [decode(message.value()) for message in messages if not message.error()]:
            labels, _ = model.predict([" ".join(rjieba.cut(event.query)) for event in events])
            sums = Counter((event.user_id, label[0]) for event, label in zip(events, labels, strict=True))
            add(url, ((user, label.removeprefix("__label__"), count) for (user, label), count in sums.items()))


if __name__ == "__main__":
    for number in range(PROCESSES):
        multiprocessing.Process(target=consume, args=(number, *sys.argv[1:])).start()
