# QUANTRY_API_KEY=... docker compose up --build
# With an NVIDIA GPU: QUANTRY_API_KEY=... docker compose --profile gpu up --build
# With S3 storage: QUANTRY_API_KEY=... QUANTRY_STORAGE_URL=s3://quantry docker compose --profile s3 up --build
# With a bucket of your own: also set AWS_ENDPOINT, AWS_REGION and the two AWS keys, and no profile
name: quantry

# No `init: true`: a role is its own init, because Docker's lets the engine read the secrets.
x-role: &role
  build: .
  restart: unless-stopped
  volumes:
    - blobs:/data
  depends_on:
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *role
  stop_grace_period: 20s # more than QUANTRY_DRAIN_SECONDS
  volumes:
    - blobs:/data
    - cache:/cache # through which the workers also share the machine's cores

# Like Redis, SeaweedFS can be reached only from the other containers.
x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-quantry}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-${S3_SECRET:-private-network}}

x-stores: &stores
  <<: *s3-keys
  AWS_ENDPOINT: ${AWS_ENDPOINT:-http://seaweedfs:8333}
  AWS_ALLOW_HTTP: ${AWS_ALLOW_HTTP:-true}
  QUANTRY_REDIS_URL: redis://redis:6379/0
  QUANTRY_STORAGE_URL: ${QUANTRY_STORAGE_URL:-/data}
  # A variable with no value here is passed on from the shell, if it is set there.
  AWS_REGION:
  QUANTRY_LEASE_SECONDS:
  QUANTRY_LOG_FORMAT:
  QUANTRY_LOG_LEVEL:

x-worker-settings: &worker-settings
  <<: *stores
  QUANTRY_CACHE_BYTES:
  QUANTRY_CONCURRENCY:
  QUANTRY_JOB_MEMORY_BYTES:
  QUANTRY_JOB_SECONDS:

services:
  api:
    <<: *role
    command: [quantry, api, --host, 0.0.0.0]
    environment:
      <<: *stores
      QUANTRY_API_KEY: # on 0.0.0.0, the API refuses to start without this or a stored key
      QUANTRY_CORS_ORIGINS:
      QUANTRY_MAX_QUEUED_JOBS:
      QUANTRY_MAX_REQUESTS_PER_MINUTE:
      QUANTRY_MAX_UPLOAD_BYTES:
      QUANTRY_RETENTION_DAYS:
      QUANTRY_WEBHOOK_SECRET:
      QUANTRY_WEBHOOK_URLS:
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: [quantry, worker]
    environment: *worker-settings

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      target: gpu
    command: [quantry, worker, --device, cuda]
    environment: *worker-settings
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

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    profiles: [s3]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-keys
    restart: unless-stopped
    volumes:
      - objects:/data

volumes:
  blobs:
  cache:
  objects:
  records:
