"""Asks the database about all that a cluster's member watches, for all its clients at once.

That makes up for notifications that were lost, and shows which attempts are still the member's own.
"""

from __future__ import annotations

from functools import partial
from time import monotonic

from stepwire_server.events.hub import EventHub
from stepwire_server.model import is_address
from stepwire_server.storage.database import Database
from stepwire_server.storage.progress import UNKNOWN, read_progress


async def poll(database: Database, hub: EventHub) -> None:
    topics, asked_at = {*hub.subscriptions, *hub.buffers}, monotonic()
    if not topics:
        return
    addresses = set(filter(is_address, topics))
    read = partial(read_progress, run_ids=topics - addresses, addresses=addresses)
    found = await database.read(read)
    for topic in topics:
        stage, last_event_id = found.get(topic, UNKNOWN)
        if buffer := hub.buffers.get(topic):
            if stage == buffer.run.stage:
                hub.trust(buffer, asked_at)
            elif stage is None or stage[0] > buffer.run.attempt:
                buffer.trusted_until = 0
        for subscription in hub.subscriptions.get(topic, ()):
            subscription.compare(stage, last_event_id)
