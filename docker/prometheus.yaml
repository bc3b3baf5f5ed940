# For the Compose profile `metrics`. The token is the server's single one, or an admin's.
scrape_configs:
  - job_name: fartensor
    scrape_interval: 15s
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["fartensor:7461"]
