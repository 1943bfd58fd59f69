apiVersion: 1
providers:
  - {name: zkconsumer, type: file, options: {path: /var/lib/grafana/dashboards}}
