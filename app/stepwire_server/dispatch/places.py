"""Shares a server's places for runs, so that no owner's backlog can take them all.

The last tenth of the places is a reserve for *light* owners: those with only a few runs. With the
default of 2,000, a busy owner fills 1,800, and whoever has fewer than 20 still starts at once.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from stepwire_server.model import Caller

_ONLY_OWNER = Caller().identity
"""That of a server without credentials, who has nobody to make way for."""


@dataclass(frozen=True)
class Places:
    total: int

    @property
    def reserve(self) -> int:
        return self.total // 10

    def is_light(self, owner: str, its_runs: int) -> bool:
        return owner == _ONLY_OWNER or its_runs < max(self.reserve // 10, 1)

    def admit(self, owner: str, its_runs: int, all_runs: int) -> bool:
        """Whether one more of the owner's may start, given the numbers that are executing."""
        return all_runs < self.total - (0 if self.is_light(owner, its_runs) else self.reserve)


def count_down(by_owner: Counter[str], owner: str) -> None:
    """An owner with none left is forgotten, since there may be millions of owners."""
    by_owner[owner] -= 1
    if not by_owner[owner]:
        del by_owner[owner]
