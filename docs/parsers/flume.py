"""Flume's Kafka channel, or its sink with useFlumeEventFormat, around a JSON event: --parser flume:body"""

import io

import fastavro

FLUME_EVENT = fastavro.parse_schema(
    {
        "type": "record",
        "name": "AvroFlumeEvent",
        "fields": [{"name": "headers", "type": {"type": "map", "values": "string"}}, {"name": "body", "type": "bytes"}],
    }
)


def body(record):
    return fastavro.schemaless_reader(io.BytesIO(record), FLUME_EVENT)["body"]
