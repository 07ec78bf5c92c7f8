"""A real Kafka broker and a real Redis on loopback, for `interests local`, the demo and the tests."""
