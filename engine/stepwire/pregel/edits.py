"""Edits a thread's state from outside, as if a node had written it.

An edit ends the planned step without running it, and makes a checkpoint. Invariants:
- A task that is planned again, for the same job, keeps its id, its answers and its subgraphs.
- A result that the state showed is kept, unless its task is planned again to make it anew.
- An edit passes no breakpoint that has yet to be reported.

Take a step in which `quote` has finished and `approve` has paused. An edit as the node before them
plans both again: `quote` runs on the edited state, and the question stays open. An edit as
`approve` stands in for that task, so the step is whole, and the edges of both are followed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stepwire.checkpoints.model import Outcome
from stepwire.constants import END, SENDS, START, Config, Write
from stepwire.copying import copy_containers
from stepwire.equality import are_equal
from stepwire.errors import InvalidUpdateError
from stepwire.pregel.algo import apply_writes, writes_of
from stepwire.pregel.attempts import route
from stepwire.pregel.context import Place, RunContext
from stepwire.pregel.entry import input_writes, open_loop_state
from stepwire.pregel.loop_state import LoopState
from stepwire.pregel.opening import open_edit
from stepwire.pregel.options import checkpoint_config
from stepwire.pregel.task_attempt import CURRENT, TaskAttempt
from stepwire.pregel.tasks import Task
from stepwire.pregel.threads import Address
from stepwire.pregel.winding_up import with_results
from stepwire.scheduling import in_copied_context
from stepwire.tracebacks import refusal

AS_INPUT = "__input__"
AS_COPY = "__copy__"
_ALONE = (None, END, AS_INPUT, AS_COPY)


class StateUpdate(NamedTuple):
    values: Any
    as_node: str | None = None
    task_id: str | None = None


async def edit_state(address: Address, supersteps: Sequence[Sequence[StateUpdate]]) -> Config:
    """Make a checkpoint of each group of updates, and store all of them or none."""
    if not supersteps or not all(supersteps):
        raise refusal(ValueError("No updates provided: each superstep needs at least one."))
    if (graph := address.graph) is None:
        raise address.no_such_subgraph()
    thread, ns, named = address.thread, address.ns, address.checkpoint_id
    head = await thread.latest(ns)
    stored = await thread.named(ns, named) if named else head
    parents = stored.provenance.parents if stored else {}
    place = Place(thread.thread_id, ns, (), parents, thread.saver, thread)
    run = open_edit(
        replace(graph, store=address.root.store), address.config, place, thread.scheduler
    )
    loop_state = open_loop_state(run, stored)
    assert loop_state.journal
    run.begin(loop_state.journal, run.resumption)
    if stored and ns:
        loop_state.journal.set_provenance(
            run.provenance()._replace(caller=stored.provenance.caller)
        )
    is_latest = not named or bool(head and head.checkpoint.id == named)
    for updates in _steps(supersteps):
        try:
            await in_copied_context(_edit(run, loop_state, updates, is_latest=is_latest))
        except InvalidUpdateError as error:
            raise graph.dialect.adapt_error(error) if graph.dialect else error from error.__cause__
        loop_state.journal.defer_all()
        is_latest = True
    loop_state.journal.flush()
    await loop_state.journal.wait_saved()
    return checkpoint_config(thread.thread_id, ns, loop_state.checkpoint.id, parents)


def _steps(supersteps: Sequence[Sequence[StateUpdate]]) -> Iterator[list[StateUpdate]]:
    """Each checkpoint's updates. A copy's values, if it has any, are the updates that follow it."""
    for group in supersteps:
        try:
            updates = [StateUpdate(*copy_containers(tuple(update))) for update in group]
        except TypeError as error:  # The values of a copy are not a list of updates.
            refusal(error)
            raise
        if len(updates) > 1 and any(update.as_node in _ALONE for update in updates):
            raise InvalidUpdateError(
                "Each of several updates in one superstep needs a node's name as its as_node."
            )
        yield updates
        if updates[0].as_node == AS_COPY and updates[0].values:
            yield from _steps([updates[0].values])


async def _edit(
    run: RunContext, loop_state: LoopState, updates: list[StateUpdate], *, is_latest: bool
) -> None:
    planned, origin = loop_state.plan(), loop_state.checkpoint
    outcomes, pending = loop_state.outcomes, loop_state.edit_pending_input()
    unannounced = is_latest and loop_state.stored is not None and loop_state.stopped_unannounced
    values, as_node, _ = updates[0]
    acted: set[str] = set()
    if as_node == AS_COPY:
        loop_state.branch("fork")
    elif as_node == AS_INPUT:
        loop_state.channels.write(input_writes(run, values), ends_step=False)
        loop_state.branch("input")
    elif as_node == END and values is None:
        for task in planned:
            task.writes = list(last.writes) if (last := loop_state.last_outcome(task)) else []
        apply_writes(loop_state.channels, writes_of(planned))
        loop_state.changes.give_up()
        loop_state.branch("update")
    else:
        tasks = [await _as_task(run, loop_state, planned, update) for update in updates]
        acted = {task.node.name for task in tasks}
        replaced = _credit(
            loop_state, planned if is_latest else (), zip(updates, tasks, strict=True)
        )
        writes = [write for task in tasks for write in task.writes or ()]
        if is_latest:
            writes = _keep_results(loop_state, planned, replaced, writes) + writes
        _apply(loop_state, writes)
        loop_state.changes.give_up(redone=acted)
        edited = loop_state.branch("update")
        edited.step = max(edited.step, 0)
    still_reported = False
    if is_latest and _takes_over(loop_state, planned, acted, outcomes):
        loop_state.checkpoint.take_over(origin)
        loop_state.checkpoint.since = origin.since
        loop_state.edit_pending_input().answers = pending.answers
        still_reported = pending.pause == "reported" and bool(outcomes)
        _carry_over(loop_state, outcomes)
    if not (unannounced or still_reported):
        loop_state.move_breakpoint("step taken up")
    loop_state.save_pending_input()


async def _as_task(
    run: RunContext, loop_state: LoopState, planned: Sequence[Task], update: StateUpdate
) -> Task:
    """The task that would have returned the update, with its writes and its routing."""
    name = update.as_node or _last_writer(run, loop_state, planned, update.task_id)
    if name not in run.graph.nodes:
        raise InvalidUpdateError(
            f"Node {name} does not exist. as_node is one of {sorted(run.graph.nodes)}."
        )
    task = Task(run.graph.nodes[name], loop_state.checkpoint, loop_state.channels)
    attempt = TaskAttempt(task, run, None)
    CURRENT.set(attempt)
    try:
        result = update.values
        if name == START:  # It passes on what it reads, and the edit is the thread's input.
            result = task.node.read({**loop_state.channels.values, START: result})
        writes = task.node.write(result)
        task.writes = await route(attempt, result, writes) if task.node.routers else writes
    except Exception as error:
        refusal(error)
        raise
    return task


def _credit(
    loop_state: LoopState, planned: Sequence[Task], edits: Iterable[tuple[StateUpdate, Task]]
) -> list[Task]:
    """Show each edit, in history, as the result of the planned task that it stands in for.

    Returns those tasks.
    """
    assert loop_state.journal
    waiting = list(planned)
    for update, edit in edits:
        alike = (task for task in waiting if task.node is edit.node)
        if task := next((task for task in alike if update.task_id in (None, task.id)), None):
            waiting.remove(task)
            earlier = loop_state.outcomes.get(task.slot)
            if earlier is None or earlier.status != "done":
                outcome = Outcome("done", edit.writes or ()).after(earlier)
                loop_state.journal.add(loop_state.journal.outcome(task.slot, outcome))
    loop_state.journal.defer_all()
    return [task for task in planned if task not in waiting]


def _keep_results(
    loop_state: LoopState, planned: Sequence[Task], replaced: list[Task], edit: list[Write]
) -> list[Write]:
    """Write the results that the edit would lose. Returns the edges to follow from their tasks."""
    if not loop_state.outcomes or with_results(loop_state) is loop_state.channels:
        return []
    channels, tables = loop_state.channels, loop_state.channels.tables
    triggers = {name for name, _ in edit} | (channels.unseen & tables.channels.keys())
    sent_to = {send.node for name, send in edit if name == SENDS}
    kept = []
    for task in planned:
        outcome, node = loop_state.outcomes.get(task.slot), task.node
        again = (
            not triggers.isdisjoint(node.triggers) if task.index is None else node.name in sent_to
        )
        if outcome and outcome.status == "done" and not again and task not in replaced:
            task.writes = list(outcome.writes)
            kept.append(task)
    writes = writes_of(kept)
    edges = {SENDS, *tables.triggered}
    channels.write([write for write in writes if write[0] not in edges], ends_step=False)
    return [write for write in writes if write[0] in edges] if replaced else []


def _last_writer(
    run: RunContext, loop_state: LoopState, planned: Sequence[Task], task_id: str | None
) -> str:
    nodes, ran = run.graph.nodes, loop_state.checkpoint.ran
    candidates = [task.node.name for task in planned if task.id == task_id]
    candidates = candidates or (list(nodes) if len(nodes) == 1 else ran or [START])
    if len(candidates) > 1 or candidates[0] not in nodes:
        raise InvalidUpdateError(
            f"Ambiguous update, specify as_node: the last step ran {', '.join(candidates)}."
        )
    return candidates[0]


def _apply(loop_state: LoopState, writes: list[Write]) -> None:
    """End the step with the edit. No node has run, so a join that is full stays so."""
    channels = loop_state.channels
    kept = channels.unseen & channels.tables.channels.keys()
    channels.unseen -= kept
    apply_writes(channels, writes)
    channels.unseen |= kept & channels.values.keys()


def _takes_over(
    loop_state: LoopState, planned: Sequence[Task], acted: set[str], outcomes: dict[str, Outcome]
) -> bool:
    """Whether tasks that were under way are planned again, and should keep their progress."""
    before = {(task.index, task.node.name): task for task in planned}
    again = [
        (old, new) for new in loop_state.plan() if (old := before.get((new.index, new.node.name)))
    ]
    failed = {slot for slot, outcome in outcomes.items() if outcome.status == "failed"}
    same = all(
        old.node.name not in acted and old.slot not in failed and _same_job(old, new)
        for old, new in again
    )
    return same and any(old.slot in outcomes or old.node.subgraph for old, _ in again)


def _carry_over(loop_state: LoopState, outcomes: dict[str, Outcome]) -> None:
    """Keep the pauses. A task that had finished runs again, on the edited state."""
    assert loop_state.journal
    for slot, outcome in outcomes.items():
        if outcome.status == "paused":
            loop_state.outcomes[slot] = outcome
            loop_state.journal.add(loop_state.journal.outcome(slot, outcome))


def _same_job(old: Task, new: Task) -> bool:
    """Whether two `Send`s agree, apart from the keys in which they just pass the state on."""
    before, after, state = old.arg, new.arg, new.channels.values
    if isinstance(before, dict) and isinstance(after, dict):
        passed_on = {key for key in after.keys() & state if are_equal(after[key], state[key])}
        job_keys = (before.keys() | after.keys()) - passed_on
        return all(are_equal(before.get(key), after.get(key)) for key in job_keys)
    return are_equal(before, after)
