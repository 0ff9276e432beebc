"""Makes the payload of each stream mode, if anyone listens to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from stepwire.constants import INTERRUPT, RETURN, Write
from stepwire.control import Interrupt
from stepwire.pregel.channel_set import ChannelSet
from stepwire.pregel.context import RunContext
from stepwire.pregel.loop_state import LoopState
from stepwire.pregel.options import caller_metadata, checkpoint_config
from stepwire.pregel.snapshots import checkpoint_metadata, describe_task, task_result
from stepwire.pregel.tasks import Task
from stepwire.signals import GraphBubbleUp, GraphInterrupt
from stepwire.spec.nodes import select


class Reporter:
    """`keys` are the channels that the run's caller sees."""

    def __init__(self, run: RunContext, keys: str | Sequence[str]) -> None:
        self._run = run
        self._keys = keys
        self._read = select(keys)
        self._visible: Collection[str] = (keys,) if isinstance(keys, str) else keys
        self._has_output = False
        self.shows_checkpoints = "checkpoints" in run.modes or "debug" in run.modes
        self.shows_tasks = "tasks" in run.modes or "debug" in run.modes

    def output(self, channels: ChannelSet) -> Any:
        """What the last `values` event holds, whether or not anyone listened."""
        return self._read(channels.values) if self._has_output else None

    def values_changed(self, channels: ChannelSet, updated: Iterable[str]) -> None:
        if self._has_output and "values" not in self._run.modes:
            return
        for name in updated:
            if name in self._visible:
                self.values(channels)
                break

    def values(self, channels: ChannelSet) -> None:
        self._has_output = True
        if "values" in self._run.modes:
            self._run.emit("values", self.output(channels))

    def paused(self, interrupts: Sequence[Interrupt]) -> None:
        if interrupts:
            self._has_output = True
        else:
            self._run.emit("updates", {INTERRUPT: ()})

    def checkpoint(self, loop_state: LoopState, tasks: Sequence[Task]) -> None:
        run, point = self._run, loop_state.checkpoint
        if not loop_state.journal:
            return
        provenance = run.provenance()._replace(metadata={})
        payload = {
            "config": checkpoint_config(
                run.place.thread_id, run.place.ns, point.id, run.place.parents
            ),
            "parent_config": point.parent_id
            and checkpoint_config(
                run.place.thread_id, run.place.ns, point.parent_id, run.place.parents
            ),
            "values": select(run.graph.stream_channels)(loop_state.channels.values),
            "metadata": checkpoint_metadata(
                point, loop_state.stored.provenance if loop_state.stored else provenance
            ),
            "next": [task.node.name for task in tasks],
            "tasks": [self._planned(loop_state, task) for task in tasks],
        }
        self._trace("checkpoints", "checkpoint", point.step, payload)

    def started(self, tasks: Iterable[Task]) -> None:
        config = self._run.config
        for task in tasks:
            node = task.node
            if not node.hidden:
                payload = {
                    "id": task.id,
                    "name": node.name,
                    "input": task.read(),
                    "triggers": task.triggers,
                }
                tags = [*config.get("tags", ()), *node.tags]
                metadata = {**caller_metadata(config), **node.metadata}
                if metadata := metadata | ({"tags": tags} if tags else {}):
                    payload["metadata"] = metadata
                self._trace("tasks", "task", task.step, payload)

    def restored(self, task: Task) -> None:
        if not task.is_call:
            self._update(task)

    def ended(self, task: Task) -> None:
        if task.node.hidden:
            return
        self._update(task)
        if not self.shows_tasks or task.cached:
            return
        error = task.error
        if not isinstance(error, GraphBubbleUp) or (_interrupts(error) and not task.is_call):
            keys = (RETURN, *self._visible)
            payload = {
                "id": task.id,
                "name": task.node.name,
                "error": None if isinstance(error, GraphBubbleUp) else error,
                "result": task_result(task.writes or (), keys),
                "interrupts": [_as_dict(item) for item in _interrupts(error)],
            }
            self._trace("tasks", "task_result", task.step, payload)

    def _update(self, task: Task) -> None:
        run = self._run
        if task.writes is not None:
            if "updates" in run.modes and not task.node.hidden:
                update = {task.node.name: self._written(task.writes)}
                run.emit(
                    "updates",
                    update | {"__metadata__": {"cached": True}} if task.cached else update,
                )
        elif (interrupts := _interrupts(task.error)) and not task.is_call:
            run.emit("updates", {INTERRUPT: interrupts})
            if "values" in run.modes:
                values = self._read(task.channels.values)
                run.emit(
                    "values", (values if isinstance(values, dict) else {}) | {INTERRUPT: interrupts}
                )

    def _written(self, writes: Sequence[Write]) -> Any:
        """A task's update: a dict, or a list of them if it wrote one key more than once."""
        if writes and writes[0][0] == RETURN:
            return writes[0][1]
        keys = self._visible
        visible = [write for write in writes if write[0] in keys]
        if not visible:
            return None
        if isinstance(self._keys, str):
            return visible[0][1] if len(visible) == 1 else [value for _, value in visible]
        update = dict(visible)
        return update if len(update) == len(visible) else [dict([write]) for write in visible]

    def _planned(self, loop_state: LoopState, task: Task) -> dict[str, Any]:
        run = self._run
        known = describe_task(
            loop_state, task, run.graph.stream_channels, run.place.thread_id, run.place.ns
        )
        payload: dict[str, Any] = {"id": known.id, "name": known.name}
        if known.error:
            return payload | {"error": known.error, "state": known.state}
        if known.result:
            payload["result"] = known.result
        return payload | {
            "interrupts": tuple(map(_as_dict, known.interrupts)),
            "state": known.state,
        }

    def _trace(self, mode: str, kind: str, step: int, payload: Any) -> None:
        self._run.emit(mode, payload)
        if "debug" in self._run.modes:
            timestamp = datetime.now(UTC).isoformat()
            self._run.emit(
                "debug", {"step": step, "timestamp": timestamp, "type": kind, "payload": payload}
            )


def _interrupts(error: BaseException | None) -> tuple[Interrupt, ...]:
    return error.interrupts if isinstance(error, GraphInterrupt) else ()


def _as_dict(item: Interrupt) -> dict[str, Any]:
    return {"value": item.value, "id": item.id, "response_schema": item.response_schema}
