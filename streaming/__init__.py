"""The stream job, Kafka in and Redis out, and the commands that run beside it."""
