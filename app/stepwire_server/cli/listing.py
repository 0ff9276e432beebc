"""The commands that list runs and threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar

from stepwire_client import Client, Run, Thread
from stepwire_server.cli.connecting import Need, connect
from stepwire_server.cli.terminal import as_json, as_text, clipped, emit, inert, say, width

T = TypeVar("T", bound=Run | Thread)

_LARGEST_PAGE = 200
_NARROWEST_NOTE = 40


@dataclass(frozen=True)
class Listing:
    url: str | None
    json: bool
    limit: int

    def runs(self, **filters: Any) -> None:
        filters["output"] = self.json  # Outputs may be large, and the table shows none.
        runs = self._fetch(lambda client, size: client.runs(page_size=size, **filters))
        self._print(
            ("RUN", "THREAD", "GRAPH", "STATUS", "CREATED", "NOTE"),
            runs,
            lambda run: (run.run_id, run.thread_id, run.graph, run.status, _local(run.created_at)),
        )

    def threads(self, **filters: Any) -> None:
        threads = self._fetch(lambda client, size: client.threads(page_size=size, **filters))
        self._print(
            ("THREAD", "GRAPH", "STATUS", "UPDATED", "NOTE"),
            threads,
            lambda one: (one.thread_id, one.graph or "", one.status, _local(one.updated_at)),
        )

    def _fetch(self, search: Callable[[Client, int], Iterator[T]]) -> list[T]:
        """One more than the limit, to tell whether there are more."""
        with connect(self.url, Need.LOOK) as client:
            return list(islice(search(client, min(self.limit + 1, _LARGEST_PAGE)), self.limit + 1))

    def _print(
        self, titles: Sequence[str], found: list[T], cells: Callable[[T], Sequence[str]]
    ) -> None:
        shown = found[: self.limit]
        if self.json:
            emit(as_json(shown))
        elif shown:
            emit(_table([titles, *([*map(inert, cells(item)), _note(item)] for item in shown)]))
        else:
            say("There are none.")
        if len(found) > len(shown):
            say(f"These are the newest {self.limit}. Raise --limit for more.")


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Only the last column is ever cut, so that ids can be copied."""
    sizes = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    room = max(width() - sum(sizes) - 2 * len(sizes), _NARROWEST_NOTE)
    return "\n".join(
        "  ".join([*map(str.ljust, cells, sizes), clipped(note, room)]).rstrip()
        for *cells, note in rows
    )


def _note(item: Run | Thread) -> str:
    if item.error:
        return f"{item.error.type}: {item.error.message}"
    return "; ".join(as_text(interrupt.value) for interrupt in item.interrupts)


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
