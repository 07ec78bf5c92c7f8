"""Kafka records and log rows to searches. Imports nothing else of `streaming`."""
