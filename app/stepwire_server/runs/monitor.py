"""What the service reports of its work, to whatever measures or traces it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from stepwire import Listener
from stepwire_server.model import Run


class Monitor(Protocol):
    def executing(self, run: Run) -> AbstractContextManager[Listener | None]:
        """Entered around an attempt, in its own context. It may ask to hear the run's events."""

    def following(self) -> AbstractContextManager[object]:
        """Entered for as long as a stream is open."""

    def stepped(self, run: Run, seconds: float) -> None: ...

    def ended(self, run: Run) -> None: ...

    def committed(self, seconds: float) -> None: ...
