# `docker compose up` serves on the GPUs, and `docker compose up cpu` without them.
# `--profile metrics` adds Prometheus. All need secrets/token: see docs/docker.md.
name: fartensor

x-server: &server
  environment:
    FARTENSOR_TOKEN_FILE: /run/secrets/token
  secrets: [token]
  # A published port bypasses the host's firewall, so more than loopback has to be asked for.
  ports:
    - ${PUBLISH_ADDRESS:-127.0.0.1}:7460:7460
    - ${PUBLISH_ADDRESS:-127.0.0.1}:7461:7461
  volumes:
    - store:/var/lib/fartensor
    - certificate:/var/lib/fartensor/certificate
    - kernel-cache:/var/cache/fartensor
  networks:
    default:
      aliases: [fartensor]
  # Longer than the server's own 20 s for writes to the store, and 5 s for a running op.
  stop_grace_period: 30s
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster: &cluster
  profiles: [cluster]
  pull_policy: build
  build: {context: .., dockerfile: docker/Dockerfile, target: dask}

x-dask: &dask
  <<: *cluster
  entrypoint: [tini, --, dask]
  environment:
    DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: 60s
  networks: [dask]
  healthcheck: {disable: true}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  cuda12:
    <<: *server
    image: fartensor:cuda12
    pull_policy: build
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda12}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  cpu:
    <<: *server
    profiles: [cpu]
    image: fartensor:cpu
    pull_policy: build
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}

  prometheus:
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    secrets: [token, prometheus]
    # It would not look for the certificate again if the server had yet to make it.
    entrypoint:
      - sh
      - -c
      - until test -s /certificate/cert.pem; do sleep 1; done; exec prometheus "$$@"
      - prometheus
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.config.file=/run/secrets/prometheus
    # Its password is not encrypted, so it is never published beyond loopback.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      # The key is there too, but only the server's user can read that.
      - certificate:/certificate:ro
      - metrics:/prometheus
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # `docker compose up cluster`: see docs/cluster.md.
  cluster:
    <<: [*cluster, *server]
    image: fartensor:dask
    command: [serve, --dask, "tcp://scheduler:8786"]
    networks: {default: {aliases: [fartensor]}, dask: {}}
    depends_on: [scheduler, worker]

  scheduler:
    <<: *dask
    command: [scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]

  worker:
    <<: *dask
    command: >-
      worker tcp://scheduler:8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --nthreads ${WORKER_THREADS:-2} --memory-limit ${WORKER_MEMORY:-4GiB}
      --local-directory /var/cache/fartensor
    volumes: [/var/cache/fartensor]
    deploy: {replicas: 2}

networks:
  # Dask runs whatever code reaches it, so only the server shares its network.
  dask: {internal: true}

secrets:
  token:
    file: secrets/token
  prometheus:
    file: secrets/prometheus.yaml

volumes:
  store:
  certificate:
  kernel-cache:
  metrics:
