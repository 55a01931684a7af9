# Apache Kafka, a worker and a sample producer. `docker compose up --build` prints the alerts, and
# the live page is on http://localhost:6066. See docs/guides/docker.md.
name: streamdrift

x-streamdrift: &streamdrift
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    KAFKA_BOOTSTRAP: kafka:19092
  volumes:
    - monitor:/monitor
  depends_on:
    fit:
      condition: service_completed_successfully

services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # The producer never stops, so keep the disk from filling.
      KAFKA_LOG_RETENTION_BYTES: 268435456
      KAFKA_LOG_SEGMENT_BYTES: 67108864
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  # Writes the sample monitor, creates its input topic and fits its reference.
  fit:
    <<: *streamdrift
    command:
      - sh
      - -c
      - python -m streamdrift.demo prepare && streamdrift fit monitor.yaml reference.parquet
    depends_on:
      kafka:
        condition: service_healthy

  worker:
    <<: *streamdrift
    command: [streamdrift, run, monitor.yaml, --http, "0.0.0.0:6066"]
    restart: on-failure
    ports:
      - 127.0.0.1:6066:6066
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:6066/readyz")
      interval: 10s
      start_period: 30s

  producer:
    <<: *streamdrift
    command: [python, -m, streamdrift.demo, produce]

  alerts:
    <<: *streamdrift
    command: [streamdrift, alerts, monitor.yaml]

volumes:
  monitor:
