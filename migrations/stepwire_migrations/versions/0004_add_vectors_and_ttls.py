"""Create the tables for items' vectors and times to live, and for threads' times to live.

They are not columns of the existing tables, since a cluster's older members send PostgreSQL whole
rows, and their writes would fail once those had grown.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_EXPIRES = sa.text("expires_at IS NOT NULL")


def upgrade() -> None:
    op.create_table(
        "stepwire_item_details",
        sa.Column("owner", _ID, nullable=False),
        sa.Column("namespace", _ID, nullable=False),
        sa.Column("key", _ID, nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("ttl", sa.BigInteger()),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("fields", sa.LargeBinary()),
        sa.Column("embedder", _ID),
        sa.Column("vectors", sa.LargeBinary()),
        sa.Column("plain_vectors", sa.Text().with_variant(sa.ARRAY(sa.REAL()), "postgresql")),
        sa.PrimaryKeyConstraint("owner", "namespace", "key"),
    )
    op.create_index(
        "stepwire_item_details_by_expiry",
        "stepwire_item_details",
        ["expires_at"],
        sqlite_where=_EXPIRES,
        postgresql_where=_EXPIRES,
    )
    op.create_table(
        "stepwire_thread_ttls",
        sa.Column("thread_key", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("ttl", sa.BigInteger()),
        sa.Column("strategy", sa.Text()),
        sa.Column("pruned_epoch", sa.Integer()),
        sa.PrimaryKeyConstraint("thread_key"),
    )
