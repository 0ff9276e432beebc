"""What the service reports of its work. This one ignores it all; a subclass measures or traces."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from stepwire import Listener
from stepwire_server.storage.rows import Run


class Monitor:
    def executing(self, run: Run) -> AbstractContextManager[Listener | None]:
        """Entered around an attempt, in its own context. It may ask to hear the run's events."""
        return nullcontext()

    def following(self) -> AbstractContextManager[object]:
        """Entered for as long as a stream is open."""
        return nullcontext()

    def stepped(self, run: Run, seconds: float) -> None:
        pass

    def ended(self, run: Run) -> None:
        pass

    def committed(self, seconds: float) -> None:
        pass
