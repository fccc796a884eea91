# Smelt with Prometheus and Grafana, for one machine. Every port is published on loopback only.
name: smelt

services:
  smeltd:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      SMELTD_ALLOW_ANONYMOUS: "true"
    ports: ["127.0.0.1:7433:7433"]
    volumes: ["store:/var/lib/smelt"]
    read_only: true
    cap_drop: [ALL]
    mem_limit: 8g
    stop_grace_period: 130s # longer than --drain-seconds
    restart: unless-stopped

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus.yaml:/etc/prometheus/prometheus.yml:ro"]

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/smelt.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../dashboard.json:/etc/grafana/smelt.json:ro

volumes:
  store:
