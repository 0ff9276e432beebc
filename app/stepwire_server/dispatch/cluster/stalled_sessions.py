"""Closes the connections of members that stall inside a transaction, and so keep its row locks."""

from __future__ import annotations

import logging

from pgqueuer.db import Driver

from stepwire_server.dispatch.cluster.timing import Timing
from stepwire_server.storage.postgres_sessions import APPLICATION_NAME

log = logging.getLogger(__name__)

# `idle_in_transaction_session_timeout` would miss a client that stopped halfway through sending a
# statement or reading its answer, and a listener that no longer reads its notifications.
_END_STALLED = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
      AND application_name = '{APPLICATION_NAME}'
      AND (wait_event = 'ClientWrite' OR wait_event = 'ClientRead' AND xact_start IS NOT NULL)
      AND state_change < now() - make_interval(secs => $1)
      AND (state_change < now() - make_interval(secs => $2) OR pid IN (
          SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock'
      ))
"""


async def end_stalled_sessions(driver: Driver, timing: Timing) -> None:
    """It uses the queue's connection, since every pooled one may be waiting for those locks."""
    ended = await driver.fetch(_END_STALLED, timing.blocking_lock_timeout, timing.idle_lock_timeout)
    if ended:
        log.warning("Closed %d connections of frozen or blocked processes.", len(ended))
