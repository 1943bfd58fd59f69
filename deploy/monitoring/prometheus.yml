# For the monitoring profile of docker-compose.yml. Elsewhere, change the target.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: zkconsumer
    static_configs:
      - targets: ["kafka-network:9308"]
