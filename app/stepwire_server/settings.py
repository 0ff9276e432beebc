"""Everything that can be set, each also as a `STEPWIRE_…` environment variable."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 2**20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="STEPWIRE_", env_ignore_empty=True, use_attribute_docstrings=True, frozen=True
    )

    config: Path | None = None
    """The file that lists the graphs. By default `stepwire.json`, or else the bundled examples."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port to listen on."""
    database_url: str = Field(default="sqlite:///stepwire.db", repr=False)
    """`sqlite:///path`, or `postgresql://user:password@host/database`."""
    direct_database_url: str | None = Field(default=None, repr=False)
    """Straight to PostgreSQL, for listening and locking, if `database_url` leads to a pooler."""

    cluster: bool = False
    """Share the database, which must be PostgreSQL, with other servers and workers."""
    serve_api: bool = True
    """Without it, the process only executes runs and answers health checks."""
    takeover_seconds: PositiveFloat = 10
    """In a cluster, a worker that has been silent for this long loses its runs to the others."""

    max_body_bytes: PositiveInt = 16 * MIB
    """A larger request body is a 413."""
    max_json_depth: int = Field(default=100, ge=1, le=190)
    """A request body that nests deeper is a 422."""
    max_running_runs: PositiveInt = 2000
    """How many runs one process executes at once. The others wait."""
    max_queued_runs: PositiveInt = 10_000
    """With this many runs waiting, one more is a 429."""
    max_event_backlog_bytes: PositiveInt = 64 * MIB
    """A run fails when this much of its events is unstored and its node can't be made to wait."""
    max_crashes: PositiveInt = 5
    """A run ends in `error` after this many crashes in a row without progress."""

    grace_seconds: NonNegativeFloat = 25
    """How long running nodes get to finish at shutdown."""
    heartbeat_seconds: PositiveFloat = 5
    """How often a stream gets a comment, which keeps it open through proxies."""
    thread_ttl_seconds: PositiveFloat | None = None
    """Delete threads that have been idle for this long. By default they are kept."""
    event_ttl_seconds: PositiveFloat | None = None
    """Delete a run's events this long after it has ended. By default they are kept."""
