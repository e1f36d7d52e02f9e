rule_files: [alerts.yml]

scrape_configs:
  - job_name: stepwatch
    # authorization: {credentials_file: read-token}
    static_configs:
      - targets: ["127.0.0.1:7480"]
