# Three ZooKeeper servers and two Kafka brokers for local use, on 127.0.0.1 only.
#
#   docker compose up --wait                           # Kafka 0.8.2.1 on ZooKeeper 3.9.4
#   ZOOKEEPER_VERSION=3.4.6 docker compose up --wait   # the ZooKeeper of its day, for Kafka up to 1.1.1
#   KAFKA_VERSION=3.9.1 docker compose up --wait       # or any other that has a directory in deploy/
#   docker compose --profile target up --wait          # also a Kafka 4 cluster to move to: see docs/mirror.md
#   docker compose down                                # also drops the data; do it before changing a version
#
# docs/testing.md lists the other variables.
name: zkconsumer

x-base: &base
  BASE: ${BASE_IMAGE:-maven:3.9-eclipse-temurin-17}

x-check: &check
  interval: 2s
  timeout: 10s
  retries: 5
  start_period: 120s

x-zookeeper: &zookeeper
  build:
    context: deploy
    args:
      <<: *base
      SERVER: zookeeper-${ZOOKEEPER_VERSION:-3.9.4}
  pull_policy: never
  init: true
  command: [zookeeper.sh]
  healthcheck:
    <<: *check
    test: [CMD, bash, zookeeper.sh, check]

x-kafka: &kafka
  build:
    context: deploy
    args:
      <<: *base
      SERVER: kafka-${KAFKA_VERSION:-0.8.2.1}
  pull_policy: never
  init: true
  command: [kafka.sh]
  # A broker that was killed exits on start until its old registration expires.
  restart: on-failure:10
  network_mode: service:kafka-network
  depends_on:
    kafka-network: {condition: service_started}
    zookeeper-1: {condition: service_healthy}
    zookeeper-2: {condition: service_healthy}
    zookeeper-3: {condition: service_healthy}
  healthcheck:
    <<: *check
    test: [CMD, bash, kafka.sh, check]

services:
  zookeeper-1:
    <<: *zookeeper
    image: zkconsumer-zookeeper-1:${ZOOKEEPER_VERSION:-3.9.4}
    environment: {ID: 1}
    ports: ["127.0.0.1:${ZOOKEEPER_PORT_1:-2181}:2181"]
  zookeeper-2:
    <<: *zookeeper
    image: zkconsumer-zookeeper-2:${ZOOKEEPER_VERSION:-3.9.4}
    environment: {ID: 2}
    ports: ["127.0.0.1:${ZOOKEEPER_PORT_2:-2182}:2181"]
  zookeeper-3:
    <<: *zookeeper
    image: zkconsumer-zookeeper-3:${ZOOKEEPER_VERSION:-3.9.4}
    environment: {ID: 3}
    ports: ["127.0.0.1:${ZOOKEEPER_PORT_3:-2183}:2181"]

  # A 0.8 broker advertises one address to clients and brokers alike. The brokers share this
  # idle container's network, so 127.0.0.1 works for both, and either broker can be stopped.
  kafka-network:
    <<: *zookeeper
    image: zkconsumer-kafka-network:${ZOOKEEPER_VERSION:-3.9.4}
    command: [-c, exec sleep infinity]
    healthcheck:
      <<: *check
      test: [CMD, "true"]
    ports:
      - 127.0.0.1:${KAFKA_PORT_1:-9092}:${KAFKA_PORT_1:-9092}
      - 127.0.0.1:${KAFKA_PORT_2:-9093}:${KAFKA_PORT_2:-9093}
  kafka-1:
    <<: *kafka
    image: zkconsumer-kafka-1:${KAFKA_VERSION:-0.8.2.1}
    environment:
      ID: 1
      PORT: ${KAFKA_PORT_1:-9092}
      VERSION: ${KAFKA_VERSION:-0.8.2.1}
  kafka-2:
    <<: *kafka
    image: zkconsumer-kafka-2:${KAFKA_VERSION:-0.8.2.1}
    environment:
      ID: 2
      PORT: ${KAFKA_PORT_2:-9093}
      VERSION: ${KAFKA_VERSION:-0.8.2.1}

  # A second cluster, of one broker. "down" needs --profile target too.
  target:
    profiles: [target]
    build:
      context: deploy
      args:
        <<: *base
        SERVER: kafka-4.1.1
    image: zkconsumer-target:4.1.1
    pull_policy: never
    init: true
    command: [kafka.sh]
    environment:
      ID: 1
      PORT: ${TARGET_PORT:-9094}
      VERSION: 4.1.1
      CLUSTER_ID: emtjb25zdW1lci1vdGhlcg
      REPLICAS: 1
    ports: ["127.0.0.1:${TARGET_PORT:-9094}:${TARGET_PORT:-9094}"]
    healthcheck:
      <<: *check
      test: [CMD, bash, kafka.sh, check]

  # The profile "monitoring": see docs/fleet.md. The exporter shares the brokers' network,
  # because they advertise 127.0.0.1.
  exporter:
    profiles: [monitoring]
    build:
      context: .
      args:
        BUILDER: ${GO_IMAGE:-golang:1.26}
    image: zkconsumer:local
    pull_policy: never
    network_mode: service:kafka-network
    depends_on:
      kafka-1: {condition: service_healthy}
    command: [exporter, --metrics-addr, ":9308", "${EXPORTER_CLUSTER:---zookeeper=zookeeper-1:2181,zookeeper-2:2181,zookeeper-3:2181}"]
  prometheus:
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.53.0}
    volumes:
      - ./deploy/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
  grafana:
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-grafana/grafana:11.1.0}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/dashboard.json
    volumes:
      - ./deploy/monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./deploy/monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/zkconsumer.yml:ro
      - ./deploy/monitoring/dashboard.json:/var/lib/grafana/dashboards/dashboard.json:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
