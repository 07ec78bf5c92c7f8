"""What feeds Kafka records to the pipeline. May import `pipeline` and the layers below it."""
