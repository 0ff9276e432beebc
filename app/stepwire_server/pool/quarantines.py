"""The executors in which suspects are kept apart. `suspects.py` says who goes where."""

from __future__ import annotations

from collections.abc import Callable

from stepwire_server.executor.protocol import Assignment
from stepwire_server.pool.child import Child
from stepwire_server.pool.handle import Handle, Quarantine
from stepwire_server.pool.waiting import Waiting

_MOST_QUARANTINES = 8


class Quarantines:
    """`on_new` is to get an executor for a quarantine, and to pass it to `open`."""

    def __init__(self, on_new: Callable[[Quarantine], None]) -> None:
        self._on_new = on_new
        self._places: dict[Quarantine, Child | Waiting] = {}

    def execute(self, handle: Handle, assignment: Assignment) -> None:
        """If all places are taken, the suspect joins the oldest, which is likeliest innocent."""
        quarantine, places = handle.quarantine, self._places
        assert quarantine
        if quarantine not in places and len(places) >= _MOST_QUARANTINES:
            quarantine = next(iter(places))
        elif quarantine not in places:
            places[quarantine] = Waiting()
            self._on_new(quarantine)
        place = places[quarantine]
        (place.connection if isinstance(place, Child) else place).execute(handle, assignment)

    def open(self, quarantine: Quarantine, child: Child) -> None:
        waiting, self._places[quarantine] = self._places[quarantine], child
        assert isinstance(waiting, Waiting)
        waiting.hand_to(child.connection.execute)

    @property
    def waiting(self) -> list[Waiting]:
        return [place for place in self._places.values() if isinstance(place, Waiting)]

    def close(self, child: Child) -> None:
        """Give that executor no more suspects."""
        self._places = {key: place for key, place in self._places.items() if place is not child}
