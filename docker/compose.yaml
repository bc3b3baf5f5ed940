# `docker compose up` serves on the GPUs, and `docker compose up cpu` without them.
# Both need secrets/token: see docs/docker.md.
name: fartensor

x-server: &server
  environment:
    FARTENSOR_TOKEN_FILE: /run/secrets/token
  secrets: [token]
  # Traffic is not encrypted, and a published port bypasses the host's firewall.
  ports:
    - ${PUBLISH_ADDRESS:-127.0.0.1}:7460:7460
    - ${PUBLISH_ADDRESS:-127.0.0.1}:7461:7461
  volumes:
    - store:/var/lib/fartensor
    - kernel-cache:/var/cache/fartensor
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

secrets:
  token:
    file: secrets/token

volumes:
  store:
  kernel-cache:
