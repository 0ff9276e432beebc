"""Finds the run that crashes executors, without failing or holding up any other.

When an executor dies, nobody knows which of its runs did it, so each is a *suspect* until it makes
progress. Most deaths don't repeat, so after a first one the suspects simply go on in the
replacement. Those that are cut off again are dealt into a few *quarantines*: executors that take
no other work. The groups that are innocent finish there, and the one that dies is dealt again.
A run goes there at once if it was alone, or if a run surely caused the death, as by blocking.

With 31 suspects and one culprit, the culprit's company shrinks like this:

    death 1: 31 runs    death 2: 31    death 3: 8    death 4: 2    death 5: alone

Only a run that was alone when its executor died is ever given up.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

from stepwire_server.pool.connection import Connection
from stepwire_server.pool.handle import Handle, Loss, Quarantine

_GROUPS = 4
"""More would find a culprit in fewer deaths, but each costs a copy of the project in memory."""


def losses(executor: Connection, cause: str, *, will_repeat: bool) -> Iterator[tuple[Handle, Loss]]:
    """What becomes of each run of a dead executor. With `will_repeat`, all are set apart now."""
    # Newest first: should places be short, one goes to the run whose arrival the death followed.
    suspects = list(reversed(executor.handles.values()))
    was_alone = len(suspects) == 1
    quarantines = cycle([Quarantine() for _ in range(_GROUPS)])
    for handle in suspects:
        is_set_apart = will_repeat or was_alone or handle.crashes > 0
        quarantine = next(quarantines) if is_set_apart else None
        yield handle, Loss(handle.crashes + 1, cause, was_alone, quarantine)
