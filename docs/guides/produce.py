"""Stands in for an app: sends each line of a file, unchanged, to a topic. Usage: python produce.py FILE TOPIC"""

import os
import sys
from pathlib import Path

from kafka import KafkaProducer

file, topic = sys.argv[1:]
producer = KafkaProducer(bootstrap_servers=os.environ.get("INTERESTS_KAFKA", "localhost:9092"))
for line in Path(file).read_bytes().splitlines():
    producer.send(topic, line).get(timeout=30)
producer.close()
