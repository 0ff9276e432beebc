"""The graphs that are served, and what only an executor can say about them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from stepwire.hosting import SizedCache
from stepwire_server.errors import Conflict
from stepwire_server.executor.calls import CheckAnswers, CheckValues, DescribeGraph, Value
from stepwire_server.graphs.info import GraphInfo, find_graph
from stepwire_server.model import Thread
from stepwire_server.pool.executors import Executors

_DESCRIPTION_BYTES = 8 * 2**20
_ENTRY_OVERHEAD = 1024


class GraphRegistry(Mapping[str, GraphInfo]):
    def __init__(self, executors: Executors) -> None:
        self._executors = executors
        self._graphs = executors.graphs
        self._descriptions: SizedCache[tuple[GraphInfo, str], bytes] = SizedCache(
            _DESCRIPTION_BYTES
        )

    def __getitem__(self, name: str) -> GraphInfo:
        return self._graphs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._graphs)

    def __len__(self) -> int:
        return len(self._graphs)

    def named(self, name: str) -> GraphInfo:
        return find_graph(self._graphs, name)

    def for_thread(self, thread: Thread, name: str) -> GraphInfo:
        """The graph, provided that it is served."""
        if name not in self._graphs:
            raise Conflict(
                "graph_not_served",
                f"Thread {thread.id!r} belongs to the graph {name!r}, which is no longer served. "
                "Add it to the config again.",
            )
        return self._graphs[name]

    async def check(self, graph: GraphInfo, values: Sequence[Value]) -> None:
        """Refuse values that don't fit the graph's types."""
        if values:
            await self._executors.call(CheckValues(graph.name, values))

    async def check_answers(self, answers: Sequence[tuple[str, Any, Any]]) -> None:
        if answers:
            await self._executors.call(CheckAnswers(answers))

    async def describe(
        self,
        graph: GraphInfo,
        part: Literal["outline", "drawing", "schemas"],
        xray: bool | int = False,
    ) -> bytes:
        """As JSON. `DescribeGraph` says what the parts are."""
        key = graph, f"{part} {xray}"
        if (text := self._descriptions.get(key)) is None:
            text = await self._executors.call(DescribeGraph(graph.name, part, xray))
            self._descriptions.put(key, text, len(text) + _ENTRY_OVERHEAD)
        return text
