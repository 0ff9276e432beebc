"""Create the tables."""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_threads()
    _create_runs()
    _create_records_and_events()
    _create_store()
    if op.get_bind().dialect.name == "postgresql":
        _create_job_queue()


def _create_threads() -> None:
    op.create_table(
        "stepwire_threads",
        sa.Column("key", ROW_ID, autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("owner", ID, nullable=False),
        sa.Column("address", ID, nullable=False),
        sa.Column("graph", ID),
        sa.Column("engine", sa.Text()),
        sa.Column("status", ID, nullable=False),
        sa.Column("rest", sa.Text(), nullable=False),
        sa.Column("resumable", sa.Boolean(), nullable=False),
        sa.Column("holder", ID),
        sa.Column("last_run", ID),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("posted", sa.Integer(), nullable=False),
        sa.Column("queued", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("metadata", sa.LargeBinary(), nullable=False),
        sa.Column("interrupts", sa.LargeBinary(), nullable=False),
        sa.Column("error", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("stepwire_threads_by_address", "stepwire_threads", ["address"], unique=True)
    op.create_index("stepwire_threads_by_graph", "stepwire_threads", ["owner", "graph", "key"])
    op.create_index("stepwire_threads_by_owner", "stepwire_threads", ["owner", "key"])
    op.create_index("stepwire_threads_by_status", "stepwire_threads", ["owner", "status", "key"])
    op.create_table(
        "stepwire_labels",
        sa.Column("thread_key", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "digest"),
        sqlite_with_rowid=False,
    )
    op.create_index("stepwire_labels_by_digest", "stepwire_labels", ["digest", "thread_key"])


def _create_runs() -> None:
    op.create_table(
        "stepwire_runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("owner", ID, nullable=False),
        sa.Column("thread_key", sa.BigInteger(), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("graph", ID, nullable=False),
        sa.Column("status", ID, nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("first_epoch", sa.Integer()),
        sa.Column("drain_reason", sa.LargeBinary()),
        sa.Column("cancel", sa.Text()),
        sa.Column("end_id", sa.BigInteger()),
        sa.Column("events_expired", sa.Boolean(), nullable=False),
        sa.Column("idempotency_key", ID),
        sa.Column("fingerprint", sa.LargeBinary()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("options", sa.LargeBinary(), nullable=False),
        sa.Column("interrupts", sa.LargeBinary()),
        sa.Column("error", sa.LargeBinary()),
        sa.Column("output", sa.LargeBinary()),
        sa.Column("input", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "stepwire_runs_by_idempotency_key",
        "stepwire_runs",
        ["idempotency_key", "owner"],
        unique=True,
        sqlite_where=sa.text("idempotency_key IS NOT NULL"),
        postgresql_where=sa.text("idempotency_key IS NOT NULL"),
    )
    op.create_index("stepwire_runs_by_graph", "stepwire_runs", ["owner", "graph", "id"])
    op.create_index("stepwire_runs_by_owner", "stepwire_runs", ["owner", "id"])
    op.create_index("stepwire_runs_by_status", "stepwire_runs", ["status", "id"])
    op.create_index(
        "stepwire_runs_by_thread", "stepwire_runs", ["thread_key", "number"], unique=True
    )
    op.create_index(
        "stepwire_runs_pending",
        "stepwire_runs",
        ["thread_key", "number"],
        sqlite_where=sa.text("status = 'pending'"),
        postgresql_where=sa.text("status = 'pending'"),
    )


def _create_records_and_events() -> None:
    op.create_table(
        "stepwire_records",
        sa.Column("thread_key", sa.BigInteger(), nullable=False),
        sa.Column("ns", ID, nullable=False),
        sa.Column("newest_id", ID, nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("oldest_id", ID, nullable=False),
        sa.Column("has_newest", sa.Boolean(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "ns", "newest_id", "epoch", "batch"),
    )
    op.create_table(
        "stepwire_events",
        sa.Column("thread_key", sa.BigInteger(), nullable=False),
        sa.Column("run_number", sa.Integer(), nullable=False),
        sa.Column("last_id", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "run_number", "last_id"),
    )
    op.create_table(
        "stepwire_documents",
        sa.Column("thread_key", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("base", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "number"),
    )


def _create_store() -> None:
    op.create_table(
        "stepwire_items",
        sa.Column("owner", ID, nullable=False),
        sa.Column("namespace", ID, nullable=False),
        sa.Column("key", ID, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "namespace", "key"),
    )


def _create_job_queue() -> None:
    """PgQueuer's tables, through which a cluster hands out runs."""
    script = Path(__file__).with_name("0001_job_queue.sql").read_text(encoding="utf-8")
    # A block makes the script one statement, which is all that the driver takes at a time.
    op.get_bind().exec_driver_sql(f"DO $install$ BEGIN {script} END $install$")
    # New jobs are announced with the rest of a commit's news.
    op.execute("DROP FUNCTION stepwire_fn_pgqueuer_changed CASCADE")
