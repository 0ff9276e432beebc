"""The schema. Times are microseconds since the epoch; only what is filtered on gets a column.

A table that a `Writer` writes can gain no column: PostgreSQL would refuse the whole rows that a
cluster's older members send it during an upgrade.
"""

from sqlalchemy import (
    ARRAY,
    REAL,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

from stepwire_server.storage.encryption import Private

metadata = MetaData()

# Ids must sort by their bytes, whatever the database's locale is.
Id = Text().with_variant(Text(collation="C"), "postgresql")
# In SQLite only a primary key spelled INTEGER is the row id, and needs no index of its own.
RowId = BigInteger().with_variant(Integer(), "sqlite")

threads = Table(
    "stepwire_threads",
    metadata,
    Column("key", RowId, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("owner", Id, nullable=False),
    Column("address", Id, nullable=False),
    Column("graph", Id),
    Column("engine", Text),
    Column("status", Id, nullable=False),
    Column("rest", Text, nullable=False),
    Column("resumable", Boolean, nullable=False),
    Column("holder", Id),
    Column("last_run", Id),
    Column("epoch", Integer, nullable=False),
    Column("posted", Integer, nullable=False),
    Column("queued", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("metadata", Private(b"threads.metadata"), nullable=False),
    Column("interrupts", Private(b"threads.interrupts"), nullable=False),
    Column("error", Private(b"threads.error")),
    Index("stepwire_threads_by_address", "address", unique=True),
    Index("stepwire_threads_by_owner", "owner", "key"),
    Index("stepwire_threads_by_status", "owner", "status", "key"),
    Index("stepwire_threads_by_graph", "owner", "graph", "key"),
)

# A digest of each item of a thread's metadata, to find threads by.
labels = Table(
    "stepwire_labels",
    metadata,
    Column("thread_key", BigInteger, primary_key=True),
    Column("digest", BigInteger, primary_key=True),
    Index("stepwire_labels_by_digest", "digest", "thread_key"),
    sqlite_with_rowid=False,
)

# A thread's own time to live, which replaces the project's, and the epoch in which its records were
# last cut down to its latest state. Most threads have no row.
thread_ttls = Table(
    "stepwire_thread_ttls",
    metadata,
    Column("thread_key", BigInteger, primary_key=True, autoincrement=False),
    Column("ttl", BigInteger),
    Column("strategy", Text),
    Column("pruned_epoch", Integer),
)

# A query can use a partial index only if it spells out the same condition.
_EXPIRES = text("expires_at IS NOT NULL")
_HAS_KEY = text("idempotency_key IS NOT NULL")
IS_PENDING = text("status = 'pending'")

runs = Table(
    "stepwire_runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("owner", Id, nullable=False),
    Column("thread_key", BigInteger, nullable=False),
    Column("thread_id", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("graph", Id, nullable=False),
    Column("status", Id, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("first_epoch", Integer),
    Column("drain_reason", Private(b"runs.drain_reason")),
    Column("cancel", Text),
    Column("end_id", BigInteger),
    Column("events_expired", Boolean, nullable=False),
    Column("idempotency_key", Id),
    Column("fingerprint", Private(b"runs.fingerprint")),
    Column("created_at", BigInteger, nullable=False),
    Column("started_at", BigInteger),
    Column("ended_at", BigInteger),
    Column("options", Private(b"runs.options"), nullable=False),
    Column("interrupts", Private(b"runs.interrupts")),
    Column("error", Private(b"runs.error")),
    Column("output", Private(b"runs.output")),
    Column("input", Private(b"runs.input"), nullable=False),
    Index("stepwire_runs_by_thread", "thread_key", "number", unique=True),
    Index("stepwire_runs_by_owner", "owner", "id"),
    Index("stepwire_runs_by_graph", "owner", "graph", "id"),
    Index("stepwire_runs_by_status", "status", "id"),
    Index(
        "stepwire_runs_pending",
        "thread_key",
        "number",
        sqlite_where=IS_PENDING,
        postgresql_where=IS_PENDING,
    ),
    Index(
        "stepwire_runs_by_idempotency_key",
        "idempotency_key",
        "owner",
        unique=True,
        sqlite_where=_HAS_KEY,
        postgresql_where=_HAS_KEY,
    ),
)

# A row holds the engine's records of one batch and namespace. They repeat each other, so they are
# compressed together. A later record hides an earlier one without replacing it, so that a rollback
# can bring the earlier one back. The ids are those of the checkpoints that the records belong to.
records = Table(
    "stepwire_records",
    metadata,
    Column("thread_key", BigInteger, primary_key=True),
    Column("ns", Id, primary_key=True),
    Column("newest_id", Id, primary_key=True),
    Column("epoch", Integer, primary_key=True),
    Column("batch", Integer, primary_key=True),
    Column("oldest_id", Id, nullable=False),
    Column("has_newest", Boolean, nullable=False),  # The checkpoint itself, not only its step.
    Column("data", Private(b"records.data"), nullable=False),
)

# A row holds consecutive events of one run. `size` is what they take up once unpacked.
events = Table(
    "stepwire_events",
    metadata,
    Column("thread_key", BigInteger, primary_key=True),
    Column("run_number", Integer, primary_key=True),
    Column("last_id", BigInteger, primary_key=True),
    Column("size", Integer, nullable=False),
    Column("data", Private(b"events.data"), nullable=False),
)

# A thread's large states as JSON, each a delta from the one before, back to `base`.
documents = Table(
    "stepwire_documents",
    metadata,
    Column("thread_key", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("base", Integer, nullable=False),
    Column("data", Private(b"documents.data"), nullable=False),
)

# The long-term store.
items = Table(
    "stepwire_items",
    metadata,
    Column("owner", Id, primary_key=True),
    Column("namespace", Id, primary_key=True),
    Column("key", Id, primary_key=True),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("value", Private(b"items.value"), nullable=False),
)

# What else is known of an item, as of the put at `updated_at`. A release without this table leaves
# no row, or that of an earlier put. Vectors are in one of two columns: `plain_vectors` is for
# pgvector, and is not used with an encryption key.
item_details = Table(
    "stepwire_item_details",
    metadata,
    Column("owner", Id, primary_key=True),
    Column("namespace", Id, primary_key=True),
    Column("key", Id, primary_key=True),
    Column("updated_at", BigInteger, nullable=False),
    Column("ttl", BigInteger),
    Column("expires_at", BigInteger),
    Column("fields", Private(b"item_details.fields")),
    Column("embedder", Id),
    Column("vectors", Private(b"item_details.vectors")),
    Column("plain_vectors", Text().with_variant(ARRAY(REAL()), "postgresql")),
    Index(
        "stepwire_item_details_by_expiry",
        "expires_at",
        sqlite_where=_EXPIRES,
        postgresql_where=_EXPIRES,
    ),
)
ITEM_VERSION = ("owner", "namespace", "key", "updated_at")
"""The columns in which an item and its details agree."""

# The ids of the encryption keys that stored values may need. One of them encrypts what is new.
keys = Table(
    "stepwire_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("encrypts", Boolean, nullable=False),
)
