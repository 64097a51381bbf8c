global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # `wattsweep monitor` or `wattsweep agent`. Add a target for each node.
  - job_name: wattsweep-node
    static_configs:
      - targets: ["127.0.0.1:9410"]
  # `sweep` or `govern` with `--metrics 127.0.0.1:9411`. It is down between runs.
  - job_name: wattsweep-run
    static_configs:
      - targets: ["127.0.0.1:9411"]
