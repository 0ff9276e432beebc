"""Create the table that says which encryption keys the data needs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "stepwire_keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("encrypts", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
