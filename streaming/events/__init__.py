"""A Kafka record or a log row to searches. Imports nothing else of `streaming`."""
