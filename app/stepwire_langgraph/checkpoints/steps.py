"""The step that LangGraph planned from a checkpoint: its tasks, their outcomes and answers.

LangGraph stores a task's answers as a list, and only the question at which it last paused. Say
that `approve` has the answers ["Ada"] and shows the question `q`. Then "Ada" is stored as the
answer to the task's question 0, and its question 1 is given the id `q`.

A task whose router failed has its node's writes and an error, and LangGraph takes it as finished.
So has one that failed and finished on a later run. Only a router's own write tells them apart.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from stepwire.checkpoints.adopted import Adopted, shown_id
from stepwire.checkpoints.ids import interrupt_id
from stepwire.checkpoints.model import Outcome
from stepwire.constants import ID_SEPARATOR, NS_SEPARATOR, PULL, PUSH, SENDS, Write
from stepwire.pregel.tasks import node_in
from stepwire.spec.graph import GraphSpec
from stepwire.spec.nodes import PregelNode
from stepwire.spec.triggers import edge_trigger, is_trigger, target_of
from stepwire_langgraph import private
from stepwire_langgraph.checkpoints.channels import due_triggers, sends_of
from stepwire_langgraph.checkpoints.outline import Below, address_of, nodes_in
from stepwire_langgraph.checkpoints.writes import TaskWrites, writes_by_task


class Step:
    def __init__(self, saved: CheckpointTuple, graph: GraphSpec | None, below: Below) -> None:
        checkpoint, ns = saved.checkpoint, address_of(saved).ns
        self.below = below
        self.sends = sends_of(checkpoint)
        self.triggers = due_triggers(checkpoint, graph)
        self._graph = graph
        self._channels = checkpoint["channel_versions"]
        self._tasks = writes_by_task(saved)
        self.writes = self._tasks.pop(private.NO_TASK, TaskWrites()).results
        """Those of a `Command` that was a run's input."""
        self.has_begun = bool(self._tasks or below.heads)
        step = saved.metadata.get("step", -1) + 1
        self.adopted = Adopted(
            checkpoint["id"], checkpoint["ts"], ns, step, checkpoint["v"], {}, {}
        )
        self.slots = dict(self._planned())
        """By their tasks' ids."""
        for task_id, slot in self.slots.items():
            # Without the graph, an id is a guess unless something was stored under it.
            if graph or task_id in self._tasks or task_id in below.callers:
                self.adopted.tasks[slot] = task_id
        self.shown_ids: dict[str, str] = {}
        """Those of its planned tasks' own questions, by the ids that the engine would give them."""
        for task_id, task in self._tasks.items():
            if (number := self._number_of_shown(task_id)) is not None:
                *earlier, own = (interrupt_id(task_id, index) for index in range(number + 1))
                self.adopted.questions.update({it: it for it in earlier} | {own: task.shown[0].id})
                if task_id in self.slots:
                    self.shown_ids[own] = task.shown[0].id

    @property
    def nodes(self) -> set[str]:
        return set(map(node_in, self.slots.values()))

    @property
    def answers(self) -> dict[str, Any]:
        """Its own tasks', by the ids that the engine gives to questions."""
        return {
            interrupt_id(task_id, index): answer
            for task_id, task in self._tasks.items()
            for index, answer in enumerate(task.answers)
        }

    @property
    def settled(self) -> set[str]:
        """The ids of the questions whose tasks have finished since, here and below."""
        done = (task for task in self._tasks.values() if task.is_done)
        return {item.id for task in done for item in task.shown} | self.below.settled

    def task_of(self, node: str) -> str | None:
        """The id of a node's task. Of several, one that has yet to finish."""
        found = [task_id for task_id, slot in self.slots.items() if node_in(slot) == node]
        return min(found, key=lambda it: self._tasks.get(it, TaskWrites()).is_done, default=None)

    def reopen_unrouted(self) -> None:
        """Drop the writes of tasks whose routers may have failed, so that they run again."""
        planned = {it: self._tasks.get(it, TaskWrites()) for it in self.slots}
        suspects = [
            task_id
            for task_id, task in planned.items()
            if task.is_done and task.error is not None and self._may_have_routers(task_id)
        ]
        unrouted = [task_id for task_id in suspects if not self._shows_route(task_id)]
        if not unrouted and all(task.is_done for task in planned.values()):
            unrouted = suspects  # The step would have ended, so a `Command` wrote that route.
        for task_id in unrouted:
            planned[task_id].is_done, planned[task_id].results = False, []

    def outcomes(self, at_breakpoints: Mapping[str, str]) -> dict[str, Outcome]:
        """Each by its task's slot, or by its id if the task was not planned.

        LangGraph stores nothing for a task whose subgraph waits at a breakpoint.
        """
        outcomes = {}
        for task_id, task in self._tasks.items():
            paused_at: dict[str, str] = {}
            for question in task.shown:
                paused_at |= self.below.asked_at.get(question.id, {})
            outcome = Outcome("done", task.results, task.error, task.shown, paused_at or None)
            if not task.is_done:
                outcome.status = "failed" if self._has_failed(task_id) else "paused"
            outcomes[task_id] = outcome
        for ns, checkpoint_id in at_breakpoints.items():
            node, _, caller = nodes_in(ns)[len(nodes_in(self.adopted.ns))].partition(ID_SEPARATOR)
            outcome = outcomes.setdefault(caller or self.task_of(node) or "", Outcome("paused"))
            if outcome.status != "done":
                outcome.status = "paused"
                outcome.paused_at = (outcome.paused_at or {}) | {ns: checkpoint_id}
        return {self.slots.get(it, it): outcome for it, outcome in outcomes.items() if it}

    def _has_failed(self, task_id: str) -> bool:
        """A task that was cancelled, or that has paused since its error, only has to run again."""
        task, number = self._tasks[task_id], self._number_of_shown(task_id)
        if task.was_handed_over:
            return True
        if task.error is None or task.error.startswith("CancelledError("):
            return False
        return not task.shown or (number is not None and number < len(task.answers))

    def _node_of(self, task_id: str) -> PregelNode | None:
        return self._graph.nodes.get(node_in(self.slots[task_id])) if self._graph else None

    def _may_have_routers(self, task_id: str) -> bool:
        return (node := self._node_of(task_id)) is None or bool(node.routers)

    def _shows_route(self, task_id: str) -> bool:
        """A route to END leaves no write, and of several routers any may have made one."""
        task, node = self._tasks[task_id], self._node_of(task_id)
        if task.was_handed_over or (node and len(node.routers) > 1):
            return False
        return bool(_routes(task.results) - _routes(node.write(None) if node else ()))

    def _planned(self) -> Iterator[tuple[str, str]]:
        task_id, ns = self.adopted.task_id, self.adopted.ns
        for index, send in enumerate(self.sends):
            yield task_id(ns, send.node, PUSH, str(index)), f"{index}:{send.node}"
        for node in sorted({node for nodes in self.triggers.values() for node in nodes}):
            # The graph's triggers may have changed since the step was stored.
            ids = [task_id(ns, node, PULL, *sorted(names)) for names in self._triggers_of(node)]
            stored = (it for it in ids if it in self._tasks or it in self.below.callers)
            yield next(stored, ids[0]), f":{node}"

    def _triggers_of(self, node: str) -> Iterator[set[str]]:
        """As the graph has them, and as the checkpoint shows them."""
        if self._graph and node in self._graph.nodes:
            yield set(self._graph.nodes[node].triggers)
        if named := {
            name for name in self._channels if is_trigger(name) and target_of(name) == node
        }:
            yield named | {edge_trigger(node)}
        else:
            yield {name for name, nodes in self.triggers.items() if node in nodes}

    def _number_of_shown(self, task_id: str) -> int | None:
        """Which of the task's own questions it shows, or None if it only passes others' on.

        Of a task that was not planned, that can be told only when it runs.
        """
        task, count = self._tasks[task_id], len(self._tasks[task_id].answers)
        if len(task.shown) != 1 or (shown := task.shown[0].id) in self.below.asked_at:
            return None
        if task_id in self.slots:
            own = f"{node_in(self.slots[task_id])}{ID_SEPARATOR}{task_id}"
            ns = NS_SEPARATOR.join(filter(None, (self.adopted.ns, own)))
            numbers = [n for n in range(count + 1) if shown_id(ns, n) == shown]
            if numbers != [0]:  # Older versions gave the first id to every question.
                return numbers[0] if numbers else None
        return max(count - 1, 0) if task.is_done or task.error else count


def _routes(writes: Iterable[Write]) -> Counter[str]:
    return Counter(name for name, _ in writes if name == SENDS or is_trigger(name))
