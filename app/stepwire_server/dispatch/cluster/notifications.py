"""Tells every process what a commit has changed, through PostgreSQL's notifications.

A notification names runs and threads and says nothing about them: whoever cares reads the
database. So one that is lost, late or repeated can do no more than delay.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

from stepwire_server.storage.postgres import Postgres
from stepwire_server.storage.postgres_schema import NOTIFY_CHANNEL

_TOPIC_BYTES = 3900
"""The room for each of a notification's two lists. A whole one must be shorter than 8000 bytes."""
_PING_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Notification:
    sender: str
    has_jobs: bool
    """Whether jobs were queued, so that a worker with room should look for them."""
    topics: Sequence[str] = ()
    """What changed, as the `EventHub` names it: ids of runs, and addresses of threads."""
    streams: Sequence[str] = ()
    """Ids of runs that have new events, and are otherwise as they were."""

    def encoded(self) -> list[str]:
        parts = zip_longest(_parts(self.topics), _parts(self.streams), fillvalue=())
        return [json.dumps([self.sender, self.has_jobs, *part]) for part in parts]

    @staticmethod
    def decoded(payload: str) -> Notification:
        return Notification(*json.loads(payload))


async def listen(
    database: Postgres, on_notification: Callable[[Notification], None], on_gap: Callable[[], None]
) -> None:
    """Listen until the connection is cut. `on_gap` is called first, for what was sent before."""
    closed = asyncio.Event()
    async with database.direct_connection() as connection:
        connection.add_termination_listener(lambda _: closed.set())
        channel = await connection.fetchval(f"SELECT {NOTIFY_CHANNEL}")
        await connection.add_listener(
            channel, lambda *heard: on_notification(Notification.decoded(heard[-1]))
        )
        on_gap()
        while not closed.is_set():
            # A connection that only listens would never notice that its network path is gone.
            await connection.execute("SELECT", timeout=_PING_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PING_SECONDS):
                    await closed.wait()


def _parts(topics: Iterable[str]) -> Iterator[list[str]]:
    """A topic too long for any notification is left to its watchers' polling."""
    part: list[str] = []
    room = _TOPIC_BYTES
    for topic in topics:
        size = len(json.dumps(topic)) + len(", ")
        if size > _TOPIC_BYTES:
            continue
        if size > room:
            yield part
            part, room = [], _TOPIC_BYTES
        part.append(topic)
        room -= size
    yield part
