"""The stream job, Kafka in and Redis out, and the commands beside it. May import `interests`."""
