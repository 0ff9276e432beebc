"""Finds the breakpoints at which a thread stands.

LangGraph passes whichever breakpoint a run starts at, even one that a drain or a crash kept it
from reporting. We pass only those that were reported.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import PregelTask, StateSnapshot

AnyGraph = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Breakpoints:
    before: Collection[str]
    after: Collection[str]
    below: Mapping[str, Breakpoints]
    """Those of each subgraph that has any, by node."""

    @classmethod
    def of(cls, graph: AnyGraph) -> Self:
        subgraphs = ((name, sub) for name, sub in graph.get_subgraphs() if isinstance(sub, Pregel))
        below = {name: inner for name, sub in subgraphs if (inner := cls.of(sub))}
        return cls(graph.interrupt_before_nodes, graph.interrupt_after_nodes, below)

    def __bool__(self) -> bool:
        return bool(self.before or self.after or self.below)

    async def reached(self, root: AnyGraph, state: StateSnapshot) -> list[RunnableConfig]:
        """The checkpoints, here and in running subgraphs, whose step waits at a breakpoint."""
        found = []
        for task in state.tasks:
            if task.name in self.below and task.result is None and (inner := _inner_state(task)):
                found += await self.below[task.name].reached(root, inner)
        if not state.tasks or any(map(_has_begun, state.tasks)):
            return found
        if _guards(self.before, state.tasks) or await self._follows_guarded(root, state):
            found.append(state.config)
        return found

    async def _follows_guarded(self, root: AnyGraph, state: StateSnapshot) -> bool:
        if not (self.after and state.parent_config and state.metadata):
            return False
        stepped = state.metadata.get("source") == "loop"
        return stepped and _guards(self.after, (await root.aget_state(state.parent_config)).tasks)


def _guards(nodes: Collection[str], tasks: Iterable[PregelTask]) -> bool:
    names = {task.name for task in tasks} - {"__start__"}
    return bool(names if nodes == "*" else names.intersection(nodes))


def _has_begun(task: PregelTask) -> bool:
    return task.result is not None or bool(task.error or task.interrupts or _inner_state(task))


def _inner_state(task: PregelTask) -> StateSnapshot | None:
    return task.state if isinstance(task.state, StateSnapshot) and task.state.metadata else None
