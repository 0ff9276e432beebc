"""How a run joins its thread: with new input, by resuming, or by forking from the past.

Whatever a resume or a fork brings is checked first and then stored as one write. A request that
is refused leaves the thread untouched, and one that is cut off is either whole or absent.

Take a thread that paused at checkpoint 3 with the question `q`:

    invoke(Command(resume="yes"))        Stores {q: "yes"} beside 3, and plans its step again.
    invoke(Command(resume="no"), at 3)   Later. Makes checkpoint 6, a fork of 3 whose tasks keep
                                         their ids, so that `q` is asked again and finds "no".
    invoke({"topic": "new"})             Abandons the step, and makes an `input` checkpoint.

A subgraph makes the same choice by itself: it resumes if the very task that calls it has a
checkpoint in its namespace, and otherwise takes its input.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from stepwire.answers import maps_ids, match_answers
from stepwire.checkpoints.ids import digest
from stepwire.checkpoints.journal import Journal
from stepwire.checkpoints.model import PendingInput
from stepwire.checkpoints.reader import StoredCheckpoint, ThreadReader
from stepwire.checkpoints.saver import Record
from stepwire.constants import MISSING, START, Write
from stepwire.control import Command, Interrupt
from stepwire.copying import copy_containers
from stepwire.errors import EmptyInputError, InvalidUpdateError
from stepwire.pregel import breakpoints
from stepwire.pregel.changes import check_subgraph
from stepwire.pregel.context import Caller, Resumption, RunContext
from stepwire.pregel.loop_state import LoopState
from stepwire.pregel.winding_up import wind_up
from stepwire.tracebacks import refusal

_BRANCHES = ("update", "fork")


class Entry(NamedTuple):
    loop_state: LoopState
    """From which the run's first step is planned."""
    has_input: bool
    resumption: Resumption


async def enter(run: RunContext, input: Any) -> Entry:
    if run.graph.dialect:
        input = run.graph.dialect.adapt_input(input)
    if run.caller:
        return Entry(*await _enter_subgraph(run, run.caller, input), run.resumption)
    input, thread = copy_containers(input), run.place.thread
    resuming, resumption = input is None or isinstance(input, Command), run.resumption
    levels, is_latest = await _find_start(run, thread) if thread else ([], True)
    loop_state = open_loop_state(run, levels[0] if levels else None)
    if not resuming:
        _take_input(run, loop_state, input, is_latest=is_latest)
    elif not levels:
        _start_from_command(run, loop_state, input)
    else:
        resumption = await _resume(run, loop_state, input or Command(), levels, is_latest=is_latest)
    return Entry(loop_state, not resuming, resumption)


def open_loop_state(run: RunContext, stored: StoredCheckpoint | None) -> LoopState:
    loop_state, place = LoopState(run.graph.tables, stored), run.place
    if place.thread:
        after = [*place.parents.values(), *([stored.checkpoint.id] if stored else [])]
        loop_state.open_journal(place.thread, place.ns, after).set_provenance(run.provenance())
    return loop_state


def input_writes(run: RunContext, input: Any) -> list[Write]:
    keys = run.graph.input_channels
    if isinstance(keys, str):
        return [(keys, input)]
    if not isinstance(input, Mapping):
        raise refusal(
            TypeError(f"The input must be a dict with keys from {keys}, not {type(input)}.")
        )
    if not (writes := [(key, value) for key, value in input.items() if key in keys]):
        raise EmptyInputError(f"Received no input for any of {keys}.")
    return writes


async def _find_start(run: RunContext, thread: ThreadReader) -> tuple[list[StoredCheckpoint], bool]:
    """The checkpoints that the config names, root first, and whether each is its graph's latest."""
    address = run.config["configurable"]
    ns, named = address.get("checkpoint_ns") or "", address.get("checkpoint_id")
    if not named:
        latest = await thread.latest("")
        return [latest] if latest else [], True
    innermost = await thread.named(ns, named)
    above = sorted(innermost.provenance.parents.items())
    levels = [*[await thread.named(*parent) for parent in above], innermost]
    heads = [await thread.latest(level.ns) for level in levels]
    return levels, all(
        head and head.checkpoint.id == level.checkpoint.id
        for head, level in zip(heads, levels, strict=True)
    )


def _input_branch(run: RunContext, loop_state: LoopState) -> str:
    """A name that is the same if this very call starts over. Only a `run_id` can tell a root's."""
    if run.caller:
        return digest(f"{run.caller.task.id} {run.place.ns}")
    run_id = run.config.get("run_id")
    return digest(f"{run_id} {run.place.thread_id} {loop_state.checkpoint.id}") if run_id else ""


def _take_input(run: RunContext, loop_state: LoopState, input: Any, *, is_latest: bool) -> None:
    """New input abandons whatever the thread was in the middle of."""
    unfinished = bool(loop_state.channels.unseen or loop_state.channels.sends)
    if unfinished and run.winds_up:
        wind_up(loop_state, input, is_latest=is_latest)
    channels = loop_state.channels
    if loop_state.stored:
        channels.consume()
        channels.sends = []
        channels.clear(channels.tables.joins)
        loop_state.changes.give_up()
    channels.write(input_writes(run, input), ends_step=unfinished)
    loop_state.advance("input", branch=_input_branch(run, loop_state))
    if loop_state.journal and run.durability != "exit":
        loop_state.journal.flush()


def _start_from_command(
    run: RunContext, loop_state: LoopState, command: Command[Any] | None
) -> None:
    if command is None:
        raise EmptyInputError(
            f"Received no input for {run.graph.input_channels}, and there is no checkpoint to go "
            "on from. Pass an input, or the thread_id of an earlier run."
        )
    if command.resume is not MISSING:
        if run.place.thread is None:
            raise RuntimeError("Cannot use Command(resume=...) without checkpointer.")
        match_answers(command.resume, [], by_id=False)
    writes = _command_writes(run, command)
    if START in run.graph.nodes:
        # The graph begins as usual, and its first step is joined by the nodes of the `goto`.
        state = run.graph.stream_channels
        writes = [write for write in writes if write[0] in state]
        writes.append((START, Command(goto=command.goto)))
    loop_state.add_writes(writes)
    loop_state.channels.validate()
    loop_state.advance("input", branch=_input_branch(run, loop_state))
    if loop_state.journal:
        loop_state.journal.flush()


async def _resume(
    run: RunContext,
    loop_state: LoopState,
    command: Command[Any],
    levels: list[StoredCheckpoint],
    *,
    is_latest: bool,
) -> Resumption:
    assert loop_state.journal
    loop_state.changes.check()
    answering, recovering = _answers(command, loop_state), run.options.get("recovering", False)
    named = bool(run.config["configurable"].get("checkpoint_id"))
    branched = levels[-1].checkpoint.source in _BRANCHES
    if (named and command == Command() and not branched) or not is_latest:
        waiting = await _fork(run, loop_state, levels, answering=answering, is_latest=is_latest)
    else:
        waiting = [item for task in loop_state.plan() for item in loop_state.open_interrupts(task)]
    pending = loop_state.edit_pending_input()
    if answering:
        pending.answers |= match_answers(command.resume, waiting, by_id=maps_ids(command.resume))
    subgraphs = await _paused_subgraphs(run, loop_state, pending.answers if answering else None)
    for stored in subgraphs:
        check_subgraph(run.graph, stored)
    writes = _command_writes(run, command)
    pending.writes += writes
    goes_on = not answering and not recovering
    if goes_on and loop_state.breakpoint == "reported":
        loop_state.journal.add(*_passes(run, subgraphs))
    if not recovering:
        loop_state.move_breakpoint("caller goes on")
    if loop_state.outcomes:
        loop_state.move_breakpoint("step taken up")
    loop_state.save_pending_input()
    if writes:
        loop_state.add_writes(writes)
        loop_state.channels.validate()
    loop_state.journal.flush()
    point = loop_state.checkpoint
    undone = (point.parent_id or "", point.id) if named and point.source in _BRANCHES else ("", "")
    return Resumption(pending.answers, goes_on, undone)


def _answers(command: Command[Any], loop_state: LoopState) -> bool:
    """Whether a command answers an interrupt. At a breakpoint, a bare answer just means "go on"."""
    if command.resume is MISSING:
        return False
    return maps_ids(command.resume) or not loop_state.is_at_breakpoint


async def _fork(
    run: RunContext,
    loop_state: LoopState,
    levels: list[StoredCheckpoint],
    *,
    answering: bool,
    is_latest: bool,
) -> list[Interrupt]:
    """Branch off from past checkpoints. Returns the questions that were last asked there.

    The tasks run afresh. To be answered, or to go on inside a subgraph, they keep their ids.
    """
    assert run.place.thread and loop_state.journal and loop_state.pending
    origin, answers = loop_state.checkpoint, loop_state.pending.answers
    unannounced = is_latest and loop_state.stopped_unannounced
    outcomes = levels[-1].outcomes().values()
    asked = {item.id: item for outcome in outcomes for item in outcome.interrupts}
    inner = levels[1:]
    if answering:
        paused_at = {
            ns: checkpoint_id
            for item in outcomes
            for ns, checkpoint_id in (item.paused_at or {}).items()
        }
        inner += [await run.place.thread.named(*address) for address in sorted(paused_at.items())]
    fork = loop_state.branch("fork")
    if not unannounced:
        loop_state.move_breakpoint("step taken up")
    if answering or inner:
        fork.take_over(origin)
        loop_state.edit_pending_input().answers = {
            interrupt_id: answer
            for interrupt_id, answer in answers.items()
            if interrupt_id not in asked
        }
    forked = {"": fork.id}
    for stored in inner:
        fork_id = forked[stored.ns] = loop_state.ids.next()
        journal = Journal(run.place.thread, stored.ns, stored)
        provenance = stored.provenance
        parents = {ns: forked.get(ns, old) for ns, old in provenance.parents.items()}
        journal.set_provenance(provenance._replace(parents=parents))
        step = stored.checkpoint.step + 1
        journal.move_to(
            replace(stored.checkpoint, id=fork_id, step=step, source="fork", since=fork_id)
        )
        loop_state.journal.add(*journal.take(), journal.pending_input(PendingInput(pause="passed")))
    return list(asked.values())


async def _enter_subgraph(run: RunContext, caller: Caller, input: Any) -> tuple[LoopState, bool]:
    """A subgraph goes on from its checkpoint if this very task has called it before."""
    task, head = caller.task, None
    if run.place.thread and (task.repeated or run.remembers_calls):
        head = await run.place.thread.latest(run.place.ns)
    if head and head.provenance.caller == task.id and head.checkpoint.id > task.checkpoint.since:
        loop_state = open_loop_state(run, head)
        loop_state.changes.check()
        if loop_state.outcomes:
            loop_state.move_breakpoint("step taken up")
        return loop_state, False
    left_at, forked_at = run.resumption.undone
    is_undone = bool(head and run.remembers_calls and left_at < head.checkpoint.id < forked_at)
    if run.place.thread and is_undone:
        head = await run.place.thread.latest(run.place.ns, newest=left_at)
    loop_state = open_loop_state(run, head if run.remembers_calls else None)
    loop_state.since = None if loop_state.journal else task.checkpoint.since
    if loop_state.journal and task.node.is_subgraph:
        loop_state.journal.mark_as_node()
    if loop_state.journal and caller.run.journal and not run.remembers_calls:
        loop_state.journal.borrow_from(caller.run.journal)
    if input is None or isinstance(input, Command):
        _start_from_command(run, loop_state, input)
        return loop_state, False
    _take_input(run, loop_state, input, is_latest=not is_undone)
    return loop_state, True


def _command_writes(run: RunContext, command: Command[Any]) -> list[Write]:
    if command.graph == Command.PARENT:
        raise InvalidUpdateError("There is no parent graph for a Command that is a run's input.")
    return run.graph.tables.command_writes(command)


async def _paused_subgraphs(
    run: RunContext, loop_state: LoopState, answered: Container[str] | None
) -> list[StoredCheckpoint]:
    """Where those stand that are about to go on: all, or those whose task was answered."""
    assert run.place.thread
    namespaces = [
        ns
        for outcome in loop_state.outcomes.values()
        if outcome.status == "paused"
        and (answered is None or any(item.id in answered for item in outcome.interrupts))
        for ns in outcome.paused_at or ()
    ]
    heads = [await run.place.thread.latest(ns) for ns in dict.fromkeys(namespaces)]
    return [head for head in heads if head]


def _passes(run: RunContext, subgraphs: list[StoredCheckpoint]) -> Iterator[Record]:
    """The records that take subgraphs past their reported breakpoints, with the resume's write."""
    assert run.place.thread
    for stored in subgraphs:
        pending = stored.pending_input()
        if (state := breakpoints.after("caller goes on", pending.pause)) != pending.pause:
            journal = Journal(run.place.thread, stored.ns, stored)
            yield journal.pending_input(replace(pending, pause=state))
