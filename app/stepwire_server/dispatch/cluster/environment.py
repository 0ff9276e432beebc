"""Configures PgQueuer, which takes the names of its tables only from environment variables."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pgqueuer.domain.settings import DBSettings, db_settings

TABLE_PREFIX = "stepwire_"


@contextmanager
def pgqueuer_environment() -> Iterator[None]:
    """A `Queries` that is made in this block uses Stepwire's tables, whatever the user has set.

    The user's variables are put back afterwards, since a project may use PgQueuer itself.
    """
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if _is_read_by_pgqueuer(name)}
    os.environ["PGQUEUER_PREFIX"] = TABLE_PREFIX
    db_settings.cache_clear()
    try:
        yield
    finally:
        del os.environ["PGQUEUER_PREFIX"]
        os.environ.update(hidden)
        db_settings.cache_clear()


def _is_read_by_pgqueuer(variable: str) -> bool:
    """PgQueuer also reads a setting under its bare name, such as `QUEUE_TABLE`, in any case."""
    name = variable.lower()
    return name.startswith("pgqueuer_") or name in DBSettings.model_fields
