global:
  scrape_interval: 15s
scrape_configs:
  - job_name: smeltd
    static_configs:
      - targets: ["smeltd:7434"]
