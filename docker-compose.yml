# docker compose up --build                 whyred on Kafka, with its monitoring
# docker compose --profile demo up --build  the same, with a simulated fleet streaming in
# docker compose up --scale worker=4        more workers; Prometheus finds them
#
# Every port is bound to loopback, which is why `--insecure` is safe here. Before you publish one
# more widely, give whyred tokens: see docs/monitoring.md.
name: whyred

x-whyred: &whyred
  build: .
  restart: unless-stopped
  environment:
    WHYRED_SETTINGS: /etc/whyred/whyred.toml
  volumes:
    - ./compose:/etc/whyred:ro
  secrets: [prometheus-token, ci-token, team-token]
  depends_on:
    kafka: {condition: service_healthy}
  stop_grace_period: 30s
  cap_drop: [ALL]

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      CLUSTER_ID: d2h5cmVkLWNvbXBvc2UtMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      timeout: 30s

  gateway:
    <<: *whyred
    command: [serve, --kafka, "kafka:19092", --listen, "0.0.0.0:8470", --insecure]
    ports: ["127.0.0.1:8470:8470"]
    secrets: [prometheus-token, ci-token, team-token, forge-token]
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8470/readyz")

  worker:
    <<: *whyred
    command: [worker, --kafka, "kafka:19092", --listen, "0.0.0.0:8471", --insecure]
    deploy:
      replicas: 2
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8471/readyz")

  demo:
    <<: *whyred
    profiles: [demo]
    command: [demo, --to, "http://gateway:8470"]
    secrets: []
    depends_on:
      gateway: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.13.4
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [prometheus-token]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.34.2
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./prometheus:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    secrets: [slack-webhook-url, smtp-password]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:11.6.14
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/whyred-fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

# Each is an empty file until its variable, set in .env, names another.
secrets:
  prometheus-token:
    file: ${PROMETHEUS_TOKEN_FILE:-./compose/no-secret}
  ci-token:
    file: ${CI_TOKEN_FILE:-./compose/no-secret}
  team-token:
    file: ${TEAM_TOKEN_FILE:-./compose/no-secret}
  forge-token:
    file: ${FORGE_TOKEN_FILE:-./compose/no-secret}
  slack-webhook-url:
    file: ${SLACK_WEBHOOK_URL_FILE:-./compose/no-secret}
  smtp-password:
    file: ${SMTP_PASSWORD_FILE:-./compose/no-secret}

volumes:
  kafka:
  prometheus:
  alertmanager:
  grafana:
