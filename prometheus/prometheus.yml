# The addresses are docker-compose's. `make stack` swaps in its own, and changes nothing else.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# The rules and the dashboards rely on these two job names.
# Where whyred has tokens, each needs a read token that covers every project.
scrape_configs:
  - job_name: whyred-server
    # authorization: {credentials_file: /run/secrets/prometheus-token}
    static_configs:
      - targets: [gateway:8470]

  # Leave this job out where `whyred serve` runs without Kafka.
  - job_name: whyred-worker
    # authorization: {credentials_file: /run/secrets/prometheus-token}
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8471
        refresh_interval: 15s
