# Alerts on the series of zkconsumer exporter. docs/fleet.md says what to do about each.
#
# While the exporter's figures are old, the alerts on groups keep their last state,
# and KafkaExporterStale says so.
groups:
  - name: zkconsumer
    rules:
      - alert: KafkaGroupLosingData
        expr: zkconsumer_group_verdict{verdict="losing data"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Retention is deleting messages that the group {{ $labels.consumergroup }} has not read
      - alert: KafkaGroupStalled
        expr: zkconsumer_group_verdict{verdict="stalled"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Messages are waiting for the group {{ $labels.consumergroup }}, and its offsets do not move
      - alert: KafkaGroupFallingBehind
        expr: zkconsumer_group_verdict{verdict="falling behind"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The group {{ $labels.consumergroup }} reads more slowly than messages arrive
      - alert: KafkaGroupUnknown
        expr: zkconsumer_group_verdict{verdict="unknown"} == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The group {{ $labels.consumergroup }} cannot be judged; zkconsumer inventory --wide says why
      - alert: KafkaPartitionWithoutLeader
        expr: count by (job, instance, topic) (kafka_topic_partition_leader < 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The topic {{ $labels.topic }} has partitions without a leader
      - alert: KafkaExporterStale
        expr: zkconsumer_exporter_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The exporter at {{ $labels.instance }} cannot read the cluster, so its figures are old
      - alert: KafkaExporterPartlyBlind
        expr: zkconsumer_exporter_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The exporter at {{ $labels.instance }} cannot read a part of the cluster; its log says which
      - alert: KafkaExporterDown
        expr: up{job="zkconsumer"} == 0 or absent(up{job="zkconsumer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape zkconsumer exporter
