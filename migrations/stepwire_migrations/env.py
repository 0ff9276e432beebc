"""Runs the migrations inside the transaction that the service has begun."""

from alembic import context

context.configure(transactional_ddl=True, **context.config.attributes)
context.run_migrations()
