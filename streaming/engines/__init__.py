"""What feeds Kafka records to the pipeline. May import `pipeline` and what it may."""
