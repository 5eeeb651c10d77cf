global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: streamnb
    # Compose gives the service's name one address for each worker.
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 5s}
