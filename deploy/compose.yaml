# The whole pipeline on one machine, with the starter model:
#   docker compose -f deploy/compose.yaml up --build
# From the host, Kafka is at localhost:9092, Redis at localhost:6379 and the metrics at localhost:9464.
name: query-interests

x-job: &job
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes:
    - job:/data
  environment:
    INTERESTS_KAFKA: kafka:19092
    INTERESTS_TOPIC: searches
    INTERESTS_REDIS: redis://redis:6379
    INTERESTS_MODEL: /data/model
    INTERESTS_CHECKPOINT: /data/checkpoint
    INTERESTS_METRICS: 0.0.0.0:9464

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 15s
      start_period: 30s

  topic:
    image: apache/kafka:4.4.0
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic searches --partitions 4
    depends_on:
      kafka:
        condition: service_healthy

  redis:
    image: redis:8
    restart: unless-stopped
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping
      interval: 5s

  # Only the first time: a model that you have trained since stays the current one.
  train:
    <<: *job
    entrypoint: [sh, -c, test -f /data/model/current || interests train --starter]

  stream:
    <<: *job
    command: stream
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:9464:9464
    healthcheck:
      test: interests status
      interval: 30s
      start_period: 2m
    depends_on:
      topic:
        condition: service_completed_successfully
      train:
        condition: service_completed_successfully
      redis:
        condition: service_healthy

volumes:
  job:
  kafka:
  redis:
