# docs/docker.md explains this file. Each server makes its token at its first start, and keeps it in its volume.
name: driftline

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *confined
  pull_policy: build  # Never a stranger's image of the same name.
  stop_grace_period: 45s  # Running jobs get 30 s to finish.

services:
  cpu:
    <<: *server
    image: driftline:cpu
    build: {context: ., dockerfile: docker/Dockerfile, target: cpu}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["cpu-data:/data"]

  gpu:
    <<: *server
    profiles: [gpu]
    image: driftline:cuda
    build: {context: ., dockerfile: docker/Dockerfile, target: cuda}
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["gpu-data:/data"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  # docs/deployment.md explains these two. All nodes share one volume, and so one token.
  node:
    <<: *server
    profiles: [cluster]
    image: driftline:cpu
    build: {context: ., dockerfile: docker/Dockerfile, target: cpu}
    deploy: {replicas: 2}
    depends_on:
      nats: {condition: service_healthy}
    environment: {DRIFTLINE_NATS: "nats://nats:4222"}
    networks: [default, broker]
    ports: ["127.0.0.1::8000"]
    volumes: ["cluster-data:/data"]

  nats:
    <<: *confined
    profiles: [cluster]
    image: nats:2.10.27-alpine
    command: [--config, /etc/nats/driftline.conf]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 5s
    networks: [broker]
    volumes:
      - ./docker/nats.conf:/etc/nats/driftline.conf:ro
      - nats-data:/data

  prometheus:
    <<: *confined
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    user: "10001:65534"  # The servers' user, to read their tokens; and the image's group, to write /prometheus.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./docker/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - cpu-data:/servers/cpu:ro
      - gpu-data:/servers/gpu:ro
      - metrics:/prometheus

networks:
  broker: {internal: true}

volumes:
  cluster-data:
  nats-data:
  cpu-data:
  gpu-data:
  metrics:
