# One server, any number of workers, and PostgreSQL. docs/deploying.md has the commands.

x-stepwire: &stepwire
  build: .
  init: true
  restart: unless-stopped
  # Running nodes get 25 s to finish (STEPWIRE_GRACE_SECONDS), and then their steps are stored.
  stop_grace_period: 35s
  environment:
    STEPWIRE_API_KEYS: ${STEPWIRE_API_KEYS:?Put owner:key in .env, as docs/deploying.md shows}
    STEPWIRE_DATABASE_URL: postgresql://stepwire@postgres/stepwire
    STEPWIRE_LOG_FORMAT: json
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Put a password in .env, as docs/deploying.md shows}
  # To serve your own graphs:
  # volumes: ["./my-project:/graphs:ro"]
  depends_on:
    postgres:
      condition: service_healthy

services:
  server:
    <<: *stepwire
    command: ["serve", "--cluster"]
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *stepwire
    command: ["worker"]

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: stepwire
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "stepwire"]
      interval: 2s
      retries: 30

volumes:
  postgres:
