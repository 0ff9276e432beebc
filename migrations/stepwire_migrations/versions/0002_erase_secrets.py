"""Erase the secrets that ended runs have kept, unless a resume still needs them."""

import sqlalchemy as sa
from alembic import op

from stepwire_server.runs.secrets import without_secrets

revision = "0002"
down_revision = "0001"

_SOME_RUNS = sa.text("""
    SELECT id, options FROM stepwire_runs
    WHERE id > :after AND ended_at IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM stepwire_threads WHERE key = thread_key AND last_run = id AND resumable
    )
    ORDER BY id LIMIT 500
""")
_REWRITE = sa.text("UPDATE stepwire_runs SET options = :options WHERE id = :id")


def upgrade() -> None:
    connection, after = op.get_bind(), ""
    while rows := connection.execute(_SOME_RUNS, {"after": after}).all():
        for run_id, options in rows:
            if erased := without_secrets(options):
                connection.execute(_REWRITE, {"id": run_id, "options": erased})
        after = rows[-1].id
