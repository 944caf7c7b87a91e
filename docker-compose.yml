# Needs POSTGRES_PASSWORD and REDIS_PASSWORD in the environment or in .env. See docs/install.md.
name: faultledger

x-faultledger: &faultledger
  build: .
  init: true
  restart: unless-stopped
  environment:
    FAULTLEDGER_DATABASE_URL: postgresql://faultledger:${POSTGRES_PASSWORD:?choose one, such as from openssl rand -hex 24}@postgres:5432/faultledger
    FAULTLEDGER_REDIS_URL: redis://default:${REDIS_PASSWORD:?choose one, such as from openssl rand -hex 24}@redis:6379/0
    FAULTLEDGER_LOG_FORMAT: json
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12

services:
  postgres:
    image: postgres:17
    command: [postgres, --max_connections=200, --shared_buffers=256MB, --max_wal_size=2GB, --jit=off]
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: faultledger
      POSTGRES_DB: faultledger
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, such as from openssl rand -hex 24}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C --data-checksums
      # Keeps freed memory for the next commit: see docs/performance.md.
      MALLOC_MMAP_THRESHOLD_: "33554432"
      MALLOC_TRIM_THRESHOLD_: "134217728"
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      # Over TCP, because the image's first start runs a temporary server on the Unix socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, faultledger]

  redis:
    image: redis:7.4
    user: redis
    # The password goes in by standard input, to stay out of `ps`. Nothing is saved: workers refill Redis from Postgres.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        bind * -::*
        port 6379
        requirepass $$REDISCLI_AUTH
        save ""
        END
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose one, such as from openssl rand -hex 24}
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *faultledger
    command: [faultledger, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *faultledger
    command: [faultledger, serve, --host, 0.0.0.0, --port, "8470", --processes, "2"]
    ports:
      - ${FAULTLEDGER_LISTEN:-127.0.0.1:8470}:8470
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8470/readyz')"]

  worker:
    <<: *faultledger
    command: [faultledger, worker]
    deploy:
      replicas: 2
    healthcheck:
      <<: *health
      interval: 15s
      retries: 4
      test: [CMD, faultledger, worker, --check]

volumes:
  postgres:
