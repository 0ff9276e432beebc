"""Create PgQueuer's tables, through which a cluster hands out runs."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    from pgqueuer.adapters.persistence.qb import DBSettings, Durability, QueryBuilderEnvironment

    # Constructed, so that no environment variable can rename a table.
    names = DBSettings.model_construct(prefix="stepwire_", durability=Durability.balanced)
    script = QueryBuilderEnvironment(names).build_install_query()
    # A block makes the script one statement, which is all that the driver takes at a time.
    op.get_bind().exec_driver_sql(f"DO $install$ BEGIN {script} END $install$")
    # New jobs are announced with the rest of a commit's news.
    op.execute(f"DROP FUNCTION {names.function} CASCADE")
