"""Alembic migrations of the service's database. The service runs them when it starts."""
