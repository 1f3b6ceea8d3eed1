global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

# Only the monitor is scraped. Workers count into the ledger, so they can come and go.
scrape_configs:
  - job_name: farm
    static_configs:
      - targets: ["monitor:9464"]
