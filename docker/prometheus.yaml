# For the Compose profile `metrics`. The token is the server's single one, or one of that scope.
scrape_configs:
  - job_name: fartensor
    scrape_interval: 15s
    scheme: https
    tls_config:
      ca_file: /certificate/cert.pem
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["fartensor:7461"]
