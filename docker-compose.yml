# QUANTRY_API_KEY=... docker compose up --build
# With an NVIDIA GPU: QUANTRY_API_KEY=... docker compose --profile gpu up --build
name: quantry

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - blobs:/data
  depends_on:
    redis:
      condition: service_healthy

x-stores: &stores
  QUANTRY_REDIS_URL: redis://redis:6379/0
  QUANTRY_STORAGE_URL: /data

services:
  api:
    <<: *role
    command: [quantry, api, --host, 0.0.0.0]
    environment:
      <<: *stores
      QUANTRY_API_KEY: ${QUANTRY_API_KEY:?set it to a long random secret}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *role
    command: [quantry, worker]
    environment: *stores

  gpu-worker:
    <<: *role
    profiles: [gpu]
    build:
      context: .
      target: gpu
    command: [quantry, worker, --device, cuda]
    environment: *stores
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  redis:
    image: redis:8-alpine
    command:
      [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - records:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  blobs:
  records:
