"""Writes a thread's checkpoints through the engine's journal, oldest first.

Invariants:
- Checkpoints, tasks and open questions keep their ids.
- A task that had finished has its outcome, so it doesn't run again. Where it can't be told from
  one whose router failed, it does.
- No breakpoint is passed until a caller resumes the thread.

LangGraph doesn't store whether a breakpoint was reported. A step that has not begun is taken to be
at one that was: the thread shows the pause, a recovery stays there, and a caller's resume goes on,
as it would have on LangGraph. A host's `Notes` tell exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from stepwire import MISSING, START, CodecError, InMemorySaver, Pregel, Record
from stepwire.checkpoints.journal import Journal
from stepwire.checkpoints.model import (
    BreakpointState,
    Checkpoint,
    Outcome,
    PendingInput,
    Provenance,
)
from stepwire.checkpoints.reader import ThreadReader
from stepwire.constants import ID_SEPARATOR, NS_SEPARATOR
from stepwire.scheduling import BLOCKING
from stepwire.spec.graph import GraphSpec
from stepwire.spec.triggers import is_trigger, target_of
from stepwire_langgraph import private
from stepwire_langgraph.checkpoints.channels import Values, last_ran
from stepwire_langgraph.checkpoints.errors import ThreadNotConvertible
from stepwire_langgraph.checkpoints.outline import (
    Address,
    Below,
    Notes,
    Outline,
    address_of,
    nodes_in,
    parent_of,
    parents_of,
)
from stepwire_langgraph.checkpoints.steps import Step
from stepwire_langgraph.graphs import as_subgraph, compiled

NotesAt = Callable[[str, str], Notes]
"""Finds the notes on a checkpoint, given its namespace and its id."""

_BUILT_IN_METADATA = ("source", "step", "parents")


def convert_thread(
    graph: Any, saver: BaseCheckpointSaver[Any], thread_id: str, *, notes: NotesAt | None = None
) -> Iterator[Record]:
    """All of the thread's records, in an order in which they can be saved.

    `graph` is the graph as LangGraph compiled it, or its port to Stepwire. `saver` is only read.
    """
    theirs = None if isinstance(graph, Pregel) else compiled(graph)
    if theirs is not None:
        graph, saver = as_subgraph(theirs), private.with_graphs_types(theirs, saver)
    try:
        yield from _Conversion(graph.spec, theirs, saver, thread_id, notes).records()
    except CodecError as error:
        raise ThreadNotConvertible(f"It has a value that can't be stored. {error}") from error


@dataclass
class _Namespace:
    """Where the conversion of one namespace stands."""

    values: Values
    journal: Journal
    checkpoint_id: str = ""
    names: Collection[str] = field(default_factory=set)


class _Conversion:
    def __init__(
        self,
        root: GraphSpec,
        theirs: Any,
        saver: BaseCheckpointSaver[Any],
        thread_id: str,
        notes: NotesAt | None,
    ) -> None:
        self._root = root
        self._theirs = theirs
        self._saver = saver
        self._notes = notes
        self._outline = Outline(saver, thread_id)
        self._unused_reader = ThreadReader(InMemorySaver(), thread_id, BLOCKING)
        self._spaces: dict[str, _Namespace] = {}
        self._steps: dict[Address, Step] = {}
        """The last one that was searched for the caller of a subgraph."""

    def records(self) -> Iterator[Record]:
        for saved in self._outline.oldest_first():
            yield from self._records_of(self._migrated(saved))

    def _records_of(self, saved: CheckpointTuple) -> list[Record]:
        checkpoint_id, ns = address_of(saved)
        graph, step, space = self._graph_of(saved), self._step_of(saved), self._space_of(saved)
        values, journal = space.values.at(saved, graph), space.journal
        gone = dict.fromkeys(set(space.names) - values.keys(), MISSING)
        space.checkpoint_id, space.names = checkpoint_id, values.keys()
        journal.set_provenance(self._provenance(saved))
        journal.checkpoint(_point(saved, step), values | gone, step.sends)
        outcomes = self._outcomes(saved, step)
        journal.add(*(journal.outcome(slot, outcome) for slot, outcome in outcomes.items()))
        pending = PendingInput(step.writes, {} if ns else self._answers(step))
        pending.pause = self._breakpoint(saved, step)
        if pending.writes or pending.answers or pending.pause:
            journal.add(journal.pending_input(pending))
        if self._outline.heads[ns] == checkpoint_id and not step.below.heads:
            del self._spaces[ns]
        if not ns:  # The subgraphs of the step before are done with.
            lasting = {name: it for name, it in self._spaces.items() if ID_SEPARATOR not in name}
            self._spaces = lasting
        return journal.take()

    def _space_of(self, saved: CheckpointTuple) -> _Namespace:
        """A checkpoint that doesn't follow the last one written begins a new chain of deltas."""
        ns, parents = address_of(saved).ns, parents_of(saved)
        space = self._spaces.get(ns)
        if space and space.checkpoint_id == parent_of(saved):
            return space
        journal = Journal(self._unused_reader, ns, None)
        journal.descend_from(parent_of(saved))
        if ns and self._root.at(ns, surely=True):
            journal.mark_as_node()
        if parents and (lender := self._spaces.get(_innermost(parents))):
            journal.borrow_from(lender.journal)
        space = self._spaces[ns] = _Namespace(Values(self._saver, self._graphs_above(ns)), journal)
        return space

    def _graphs_above(self, ns: str) -> list[GraphSpec]:
        """Outermost first. Under `exit` durability, a subgraph's first checkpoint names none."""
        path = nodes_in(ns)
        graphs = (self._root.at(NS_SEPARATOR.join(path[:depth])) for depth in range(len(path)))
        return [graph for graph in graphs if graph]

    def _migrated(self, saved: CheckpointTuple) -> CheckpointTuple:
        if saved.checkpoint["v"] < private.CHECKPOINT_VERSION:
            path = [part.partition(ID_SEPARATOR)[0] for part in nodes_in(address_of(saved).ns)]
            if not private.migrate_checkpoint(self._theirs, path, saved.checkpoint):
                raise ThreadNotConvertible(
                    "An older LangGraph wrote it, and only the graph as LangGraph compiles it can "
                    "bring it up to date."
                )
        return saved

    def _graph_of(self, saved: CheckpointTuple) -> GraphSpec | None:
        """A function that names one graph may have called another."""
        ns, names = address_of(saved).ns, saved.checkpoint["channel_versions"]
        graph = self._root.at(ns)
        if graph is None or self._root.at(ns, surely=True):
            return graph
        fits = all(
            target_of(name) in graph.nodes if is_trigger(name) else name in graph.channels
            for name in names.keys() - {private.SENDS}
        )
        return graph if fits else None

    def _step_of(self, saved: CheckpointTuple) -> Step:
        below = self._outline.below.get(address_of(saved), Below())
        step = Step(saved, self._graph_of(saved), below)
        if self._is_current(saved):
            step.reopen_unrouted()
        return step

    def _read(self, address: Address) -> CheckpointTuple:
        return self._migrated(self._outline.read(address))

    def _provenance(self, saved: CheckpointTuple) -> Provenance:
        metadata = {k: item for k, item in saved.metadata.items() if k not in _BUILT_IN_METADATA}
        return Provenance(metadata, parents_of(saved), self._caller(saved))

    def _caller(self, saved: CheckpointTuple) -> str:
        """A subgraph with `checkpointer=True` has no task's id in its namespace."""
        ns, parents = address_of(saved).ns, parents_of(saved)
        if not parents:
            return ""
        node, _, task_id = nodes_in(ns)[-1].partition(ID_SEPARATOR)
        above = _innermost(parents)
        if task_id:
            return task_id
        is_numbered = len(nodes_in(above)) < len(above.split(NS_SEPARATOR)) and above
        if is_numbered or len(nodes_in(ns)) > len(nodes_in(above)) + 1:
            raise ThreadNotConvertible(
                f"Its subgraph {ns!r} has checkpointer=True, and was called from a @task or from "
                "a node's second subgraph. LangGraph doesn't store which call that was."
            )
        address = Address(parents[above], above)
        if address not in self._steps and address in self._outline:
            self._steps = {address: self._step_of(self._read(address))}
        return (self._steps[address].task_of(node) if address in self._steps else None) or ""

    def _outcomes(self, saved: CheckpointTuple, step: Step) -> dict[str, Outcome]:
        """A task goes on showing a question of its call or subgraph after that was answered.

        If the answer isn't stored under the question's id, the task would wait for it again.
        """
        outcomes = step.outcomes(self._waiting_below(saved, step))
        if paused := [it for it in outcomes.values() if it.status == "paused" and it.interrupts]:
            root_id = parents_of(saved).get("", step.adopted.checkpoint_id)
            used = self._notes("", root_id).used if self._notes else ()
            stale = {*step.settled, *used} - self._answers(step).keys()
            for outcome in paused:
                outcome.interrupts = [it for it in outcome.interrupts if it.id not in stale]
        return outcomes

    def _answers(self, step: Step) -> dict[str, Any]:
        """Those of a step and of all below it, by the ids that their questions will have."""
        answers, given_ids = step.answers | step.below.answers, dict(step.shown_ids)
        for address in step.below.answered_at:
            given_ids |= self._step_of(self._read(address)).shown_ids
        answers = {given_ids.get(own, own): answer for own, answer in answers.items()}
        if self._notes and not step.adopted.ns:
            answers |= self._notes("", step.adopted.checkpoint_id).answers
        return answers

    def _breakpoint(self, saved: CheckpointTuple, step: Step) -> BreakpointState | None:
        ns, graph = address_of(saved).ns, self._graph_of(saved)
        if not self._is_current(saved):
            return None
        if graph is None and START not in saved.checkpoint["channel_versions"]:
            raise ThreadNotConvertible(f"It waits in {ns!r}, a bare Pregel that no node declares.")
        if not step.slots:
            return None
        if step.has_begun:
            return "reported" if self._waiting_below(saved, step) else "passed"
        is_after = saved.metadata.get("source") == "loop" and bool(
            graph and _guards(graph.interrupt_after_nodes, self._ran_before(saved))
        )
        if self._notes:
            return "reported" if self._was_reported(saved) else "due" if is_after else None
        # A run may bring breakpoints of its own, but only for the root graph.
        is_before = not ns or not graph or _guards(graph.interrupt_before_nodes, step.nodes)
        return "reported" if is_before or is_after else None

    def _waiting_below(self, saved: CheckpointTuple, step: Step) -> dict[str, str]:
        """The checkpoints of a step's subgraphs that are at a reported breakpoint, by namespace."""
        if not self._is_current(saved):
            return {}
        heads = ((ns, self._read(Address(at, ns))) for ns, at in step.below.heads.items())
        return {
            ns: head.checkpoint["id"]
            for ns, head in heads
            if self._breakpoint(head, self._step_of(head)) == "reported"
        }

    def _is_current(self, saved: CheckpointTuple) -> bool:
        checkpoint_id, ns = address_of(saved)
        levels = parents_of(saved) | {ns: checkpoint_id}
        return all(self._outline.heads.get(name) == at for name, at in levels.items())

    def _ran_before(self, saved: CheckpointTuple) -> set[str]:
        """The nodes of the step that made a checkpoint, if that step was stored."""
        address = Address(parent_of(saved) or "", address_of(saved).ns)
        if address in self._outline:
            step = self._step_of(self._read(address))
            if step.adopted.step == saved.metadata.get("step"):
                return step.nodes
        return set(last_ran(saved.checkpoint))

    def _was_reported(self, saved: CheckpointTuple) -> bool:
        """An edit made at a reported breakpoint leaves it reported."""
        assert self._notes
        checkpoint_id, ns = address_of(saved)
        if self._notes(ns, checkpoint_id).reported:
            return True
        parent = Address(parent_of(saved) or "", ns)
        is_edit = saved.metadata.get("source") == "update" and parent in self._outline
        return is_edit and self._was_reported(self._read(parent))


def _point(saved: CheckpointTuple, step: Step) -> Checkpoint:
    checkpoint_id, number = saved.checkpoint["id"], step.adopted.step - 1
    return Checkpoint(
        id=checkpoint_id,
        parent_id=parent_of(saved),
        step=number,
        source=saved.metadata.get("source", "input"),
        unseen=sorted(step.triggers),
        ran=last_ran(saved.checkpoint),
        seed=f"{checkpoint_id}.{number}",
        since=checkpoint_id,
        counts_all_calls=step.has_begun,
        adopted=step.adopted,
    )


def _innermost(parents: Collection[str]) -> str:
    return max(parents, key=lambda ns: len(nodes_in(ns)))


def _guards(breakpoints: Collection[str], nodes: set[str]) -> bool:
    return bool(nodes - {START} if breakpoints == "*" else nodes.intersection(breakpoints))
