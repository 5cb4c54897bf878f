# For deploy/docker/compose.yaml. Elsewhere, change the target to vt-server's --metrics-listen.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: vtrain
    static_configs:
      - targets: ["vtrain:9100"]
