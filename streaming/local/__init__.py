"""A real Kafka broker and a real Redis on loopback. Imports nothing else of `streaming`."""
