# docker compose -f docker/compose.yaml up --build --scale worker=3
name: streamnb

x-streamnb: &streamnb
  image: streamnb
  build: {context: .., dockerfile: docker/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    STREAMNB_BOOTSTRAP_SERVER: kafka:19092
    STREAMNB_TOPIC: payments

services:
  kafka:
    image: apache/kafka:4.2.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 5s
      timeout: 15s
      retries: 20

  topic:
    <<: *streamnb
    command: [produce, /dev/null, --partitions, "6"]
    depends_on: {kafka: {condition: service_healthy}}

  producer:
    <<: *streamnb
    entrypoint: [sh, -c]
    command: ["python /examples/payments.py 1000000 | streamnb produce - --rate 200"]
    init: true
    volumes: ["../examples:/examples:ro"]
    depends_on: {topic: {condition: service_completed_successfully}}

  worker:
    <<: *streamnb
    command: [worker, --group, fraud, --positive, fraud, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    restart: on-failure
    depends_on: {topic: {condition: service_completed_successfully}}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
