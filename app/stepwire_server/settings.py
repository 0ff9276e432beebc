"""Everything that can be set, each also as a `STEPWIRE_…` environment variable."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIB = 2**20


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [item for part in re.split("[,\n]", value) if (item := part.strip())]
    return () if value is None else value


def _unless_service_link(value: Any) -> Any:
    """Kubernetes sets `STEPWIRE_PORT=tcp://…` in every pod if a Service is named stepwire."""
    if isinstance(value, str) and value.startswith("tcp://"):
        raise PydanticUseDefault
    return value


Items: TypeAlias = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
"""A list, or its items with commas between them."""

_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="STEPWIRE_",
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        frozen=True,
    )

    config: Path | None = None
    """Lists the graphs. By default `stepwire.json`, `langgraph.json`, or else the examples."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Annotated[int, BeforeValidator(_unless_service_link)] = Field(
        default=8000, ge=0, le=65535
    )
    """The port to listen on."""
    database_url: str = Field(default="sqlite:///stepwire.db", repr=False)
    """`sqlite:///path`, or `postgresql://user:password@host/database`."""
    direct_database_url: str | None = Field(default=None, repr=False)
    """Straight to PostgreSQL, for listening and locking, if `database_url` leads to a pooler."""
    encryption_key: Items = Field(default=(), repr=False)
    """Encrypt users' data in the database. Of several keys, the first encrypts, and all decrypt."""

    api_keys: Items = Field(default=(), repr=False)
    """`owner:key` pairs. A key has 16 characters or more; a bare one belongs to `default`."""
    jwt_secret: str | None = Field(default=None, repr=False)
    """Accept tokens signed with this secret (HS256), of 32 characters or more."""
    jwt_jwks_url: str | None = None
    """Accept tokens signed with one of the public keys at this URL."""
    jwt_audience: Items = ()
    """A token's `aud`, or else its `client_id`, must be among these if it has either."""
    jwt_authorized_parties: Items = ()
    """A token's `azp` must be among these. Needed for one with no `aud`."""
    jwt_issuer: str | None = None
    """The `iss` that a token must have."""
    jwt_owner_claim: str = "sub"
    """The claim that names a token's owner. One inside another is written as in `o.id`."""
    jwt_claims: Items = ("sub", "email", "name", "scope", "roles", "groups", "permissions")
    """The claims that nodes can read. They are stored with each run."""
    no_auth: bool = False
    """Answer other machines without asking for credentials."""
    allowed_hosts: Items = ()
    """Names besides `localhost` that a server without credentials answers to, or `*` for any."""
    cors_origins: Items = ()
    """The origins of web pages that may call the API, such as `https://app.example.com`."""

    log_format: Annotated[Literal["text", "json"], _ANY_CASE] = "text"
    """`text`, or `json` for one object a line."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    """`debug`, `info`, `warning` or `error`. At `debug`, the end of every run is logged."""

    cluster: bool = False
    """Share the database, which must be PostgreSQL, with other servers and workers."""
    serve_api: bool = True
    """Without it, the process only executes runs and answers health checks."""
    takeover_seconds: PositiveFloat = 10
    """In a cluster, a worker that has been silent for this long loses its runs to the others."""

    executors: int = Field(default=0 if sys.platform == "win32" else 1, ge=0, le=256)
    """How many processes run graphs. With 0, the server's own process does."""
    executor_timeout_seconds: PositiveFloat = 60
    """An executor is replaced if it is blocked, or a cancelled node runs on, for this long."""
    executor_memory_bytes: PositiveInt | None = None
    """An executor that uses more is replaced. By default there is no limit."""

    max_body_bytes: PositiveInt = 16 * MIB
    """A larger request body is a 413."""
    max_state_bytes: PositiveInt = 256 * MIB
    """A run whose state grows larger fails."""
    request_timeout_seconds: PositiveFloat = 20
    """How long a request's headers may take, and how long its body may pause."""
    max_json_depth: int = Field(default=100, ge=1, le=190)
    """A request body that nests deeper is a 422."""
    max_running_runs: PositiveInt = 2000
    """How many runs one server executes at once. A tenth is kept for owners who have few."""
    max_queued_runs: PositiveInt = 10_000
    """With this many of an owner's runs waiting, one more is a 429."""
    max_total_queued_runs: PositiveInt = 100_000
    """The same, for all owners together."""
    max_event_backlog_bytes: PositiveInt = 16 * MIB
    """An async node waits when this much of its run's events is unstored, as does its loop."""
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
