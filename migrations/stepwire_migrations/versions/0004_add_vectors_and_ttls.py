"""Give items vectors and a time to live, and threads a time to live of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_FLOATS = sa.Text().with_variant(sa.ARRAY(sa.REAL()), "postgresql")


def upgrade() -> None:
    # Threads come first, as in a server's writes, so that this can't deadlock with one.
    op.add_column("stepwire_threads", sa.Column("ttl", sa.BigInteger()))
    op.add_column("stepwire_threads", sa.Column("ttl_strategy", sa.Text()))
    op.add_column("stepwire_threads", sa.Column("pruned_epoch", sa.Integer()))
    _index_where_set("stepwire_threads_with_ttl", "stepwire_threads", "key", "ttl")

    op.add_column("stepwire_items", sa.Column("ttl", sa.BigInteger()))
    op.add_column("stepwire_items", sa.Column("expires_at", sa.BigInteger()))
    op.add_column("stepwire_items", sa.Column("fields", sa.LargeBinary()))
    op.add_column("stepwire_items", sa.Column("embedder", _ID))
    op.add_column("stepwire_items", sa.Column("vectors", sa.LargeBinary()))
    op.add_column("stepwire_items", sa.Column("plain_vectors", _FLOATS))
    op.create_index("stepwire_items_by_embedder", "stepwire_items", ["embedder"])
    _index_where_set("stepwire_items_by_expiry", "stepwire_items", "expires_at", "expires_at")


def _index_where_set(name: str, table: str, column: str, optional: str) -> None:
    is_set = sa.text(f"{optional} IS NOT NULL")
    op.create_index(name, table, [column], sqlite_where=is_set, postgresql_where=is_set)
