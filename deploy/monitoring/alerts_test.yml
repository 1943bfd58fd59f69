# For "promtool test rules": each trouble begins after a minute, and must last before it is an alert.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'zkconsumer_group_verdict{consumergroup="g",verdict="losing data"}', values: 0 1+0x40}
      - {series: 'zkconsumer_group_verdict{consumergroup="g",verdict="stalled"}', values: 0 1+0x40}
      - {series: 'zkconsumer_group_verdict{consumergroup="g",verdict="falling behind"}', values: 0 1+0x40}
      - {series: 'zkconsumer_group_verdict{consumergroup="g",verdict="unknown"}', values: 0 1+0x40}
      - {series: 'kafka_topic_partition_leader{topic="t",partition="0"}', values: 1 -1+0x40}
      - {series: 'zkconsumer_exporter_stale{instance="i"}', values: 0 1+0x40}
      - {series: 'zkconsumer_exporter_problems{instance="i"}', values: 0 1+0x40}
      - {series: 'up{job="zkconsumer"}', values: 1 0+0x40}
    alert_rule_test:
      - {alertname: KafkaGroupLosingData, eval_time: 1m}
      - alertname: KafkaGroupLosingData
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, consumergroup: g, verdict: losing data}
            exp_annotations: {summary: "Retention is deleting messages that the group g has not read"}
      - {alertname: KafkaGroupStalled, eval_time: 5m}
      - alertname: KafkaGroupStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, consumergroup: g, verdict: stalled}
            exp_annotations: {summary: "Messages are waiting for the group g, and its offsets do not move"}
      - {alertname: KafkaGroupFallingBehind, eval_time: 15m}
      - alertname: KafkaGroupFallingBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, consumergroup: g, verdict: falling behind}
            exp_annotations: {summary: "The group g reads more slowly than messages arrive"}
      - {alertname: KafkaGroupUnknown, eval_time: 30m}
      - alertname: KafkaGroupUnknown
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, consumergroup: g, verdict: unknown}
            exp_annotations: {summary: "The group g cannot be judged; zkconsumer inventory --wide says why"}
      - {alertname: KafkaPartitionWithoutLeader, eval_time: 2m}
      - alertname: KafkaPartitionWithoutLeader
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, topic: t}
            exp_annotations: {summary: "The topic t has partitions without a leader"}
      - {alertname: KafkaExporterStale, eval_time: 2m}
      - alertname: KafkaExporterStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: i}
            exp_annotations: {summary: "The exporter at i cannot read the cluster, so its figures are old"}
      - {alertname: KafkaExporterPartlyBlind, eval_time: 15m}
      - alertname: KafkaExporterPartlyBlind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: i}
            exp_annotations: {summary: "The exporter at i cannot read a part of the cluster; its log says which"}
      - {alertname: KafkaExporterDown, eval_time: 2m}
      - alertname: KafkaExporterDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: zkconsumer}
            exp_annotations: {summary: "Prometheus cannot scrape zkconsumer exporter"}
