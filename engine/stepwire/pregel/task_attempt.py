"""One attempt at a task, as the code inside it sees it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import islice
from threading import Lock
from time import monotonic, time
from typing import TYPE_CHECKING, Any, Literal, Protocol

from stepwire.answers import published, validated
from stepwire.checkpoints import ids
from stepwire.constants import NS_SEPARATOR, PREVIOUS, Config, Write
from stepwire.control import Interrupt
from stepwire.equality import are_equal
from stepwire.errors import NodeError
from stepwire.pregel.calls import Calls, TaskRunner
from stepwire.pregel.context import RunContext
from stepwire.pregel.numbering import Numbering, fingerprint, without_message_ids
from stepwire.pregel.options import lasting_ns
from stepwire.pregel.strands import asking_function, in_program_order
from stepwire.pregel.tasks import Task
from stepwire.scheduling import Promise
from stepwire.signals import GraphInterrupt
from stepwire.spec.actions import Action
from stepwire.spec.graph import GraphSpec
from stepwire.spec.nodes import PregelNode

if TYPE_CHECKING:
    from stepwire.runtime import Runtime

CURRENT: ContextVar[TaskAttempt | None] = ContextVar("stepwire_attempt", default=None)


_FIRST_CALL = Lock()
"""Two threads of a node may each make its first call of a task."""


class TaskConfig(dict[str, Any]):
    """A node's config. Passed to a graph, it makes that a subgraph, even on another thread."""

    __slots__ = ("attempt",)
    attempt: TaskAttempt

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class TaskTrace(Protocol):
    """In a traced run, what makes an attempt's calls so that tracers see them."""

    output: Any
    """What the node returned."""

    def call(self, action: Action, arg: Any) -> Awaitable[Any]: ...

    def route(self, router: Action, state: Any) -> Awaitable[Any]: ...


class TaskAttempt:
    trace: TaskTrace | None = None
    config_callbacks: Callable[[TaskAttempt], Any] | None = None
    """With LangChain, what makes the `callbacks` of the task's config, once that is asked for."""
    part_of: TaskAttempt | None = None
    """For a tool call, the node whose progress it is."""
    tool_rounds = 0
    """How many times it has called a `ToolNode`."""
    progress_at = 0.0
    is_in_cycle = False
    """Whether it has made its config or its runtime, which refer back to it."""
    coroutine: object = None
    """The user's coroutine that the engine is awaiting, or last did."""

    def __init__(self, task: Task, run: RunContext, runner: TaskRunner | None) -> None:
        self.task = task
        self.run = run
        self.runner = runner
        self.number = 1
        """Which attempt at the task this is, counted from 1."""
        self.first_attempt_at = time()
        self.abandoned = False
        self.calls: Calls | None = None
        """The `@task` calls that it has made."""
        self.extra_writes: list[Write] = []
        """What code inside the task writes, ahead of the node's result. A failure drops it."""
        self.events_are_progress = False

    def next_attempt(self) -> TaskAttempt:
        attempt = TaskAttempt(self.task, self.run, self.runner)
        attempt.number, attempt.first_attempt_at = self.number + 1, self.first_attempt_at
        return attempt

    def release(self) -> None:
        """Drop what refers back to the attempt, so that the step's state is freed when it ends."""
        vars(self).pop("config", None)
        vars(self).pop("runtime", None)

    @property
    def alive(self) -> bool:
        return not self.abandoned and self.run.alive

    def call(self, action: Action, arg: Any) -> Awaitable[Any]:
        """Call a user's function where it can't hold up the run's other tasks."""
        scheduler = self.run.scheduler
        supplied = {name: _SUPPLIERS[name](self) for name in action.needs} if action.needs else {}
        if action.coroutine and (action.scheduler_aware or not scheduler.blocking):
            pending: Awaitable[Any] = action.coroutine(arg, **supplied)
            self.coroutine = pending
            return pending
        if action.sync is None:
            raise TypeError(
                f"No synchronous function provided to {self.task.node.name!r}: it is async, so "
                "run the graph with ainvoke() or astream()."
            )
        if action.run_inline:
            return _ready(action.sync(arg, **supplied))
        return scheduler.call(partial(action.sync, arg, **supplied))

    def sender(self, mode: str) -> Callable[[Any], None]:
        """What sends the attempt's events of one mode, for as long as they are wanted."""
        run, path = self.run, self.run.place.path
        puts = [listener.put for listener in run.listeners if mode in listener.modes]

        def send(payload: Any) -> None:
            if self.events_are_progress:
                self.heartbeat()
            if not (self.abandoned or run.closed) and (run.caller is None or run.alive):
                for put in puts:
                    put(path, mode, payload)

        return send

    def heartbeat(self) -> None:
        (self.part_of or self).progress_at = monotonic()

    def note_progress(self) -> None:
        """Something that the attempt started has made progress, which may put off its timeout."""
        if self.events_are_progress:
            self.heartbeat()

    def interrupt(self, value: Any, response_schema: Any = None) -> Any:
        interrupt_id, answer = self.answer_to(value, response_schema)
        return validated(answer, response_schema, interrupt_id)

    def answer_to(self, value: Any, response_schema: Any, asker: str = "") -> tuple[str, Any]:
        """The id and the answer of the task's next question, or a pause if it has none yet.

        `asker` tells apart concurrent questions that are alike. By default, their functions do.
        """
        interrupt_id, answers = self._question_id(value, asker), self.run.resumption.answers
        if interrupt_id in answers:
            return interrupt_id, answers[interrupt_id]
        raise GraphInterrupt(
            (Interrupt(value, interrupt_id, response_schema=published(response_schema)),)
        )

    def _question_id(self, value: Any, asker: str) -> str:
        task = self.task
        if self.in_program_order():
            number = self.numbering.next("question")
            own = ids.interrupt_id(task.id, number)
            if adopted := task.checkpoint.adopted:
                return adopted.question_id(own, self.ns, number, self.run.resumption.answers)
            return own
        if task.checkpoint.counts_all_calls:
            # This question had a number, whose stored answer must not go to the next one.
            self.numbering.next("question")
            for shown in task.asked:
                if are_equal(shown.value, value) and not self.numbering.next(shown.id):
                    return shown.id
        number = self.numbering.of(fingerprint(("question", asker or asking_function(), value)))
        return ids.interrupt_id(task.id, number)

    def in_program_order(self) -> bool:
        return in_program_order(self.coroutine)

    def call_task(self, node: PregelNode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Promise:
        return self.start_task(
            node, (args, kwargs), self.number_call("task", node.name, args, kwargs)
        )

    def start_task(self, node: PregelNode, arg: Any, number: int) -> Promise:
        if self.runner is None:
            raise RuntimeError("A task can't be called while the state is being edited.")
        with _FIRST_CALL:
            self.calls = self.calls or Calls(self, self.runner)
        return self.calls.start(node, arg, number)

    def number_call(self, kind: Literal["task", "subgraph"], *content: Any) -> int:
        runs_once = self.run.place.saver is None and not self.task.node.retry
        if runs_once or self.task.checkpoint.counts_all_calls or self.in_program_order():
            return self.numbering.next(kind)
        return self.numbering.of(fingerprint(without_message_ids((kind, *content))))

    def subgraph_ns(self, graph: GraphSpec, input: Any) -> str:
        """The namespace of the next call. One that keeps its state can't depend on its input."""
        if graph.checkpointer is True:
            ns, number = lasting_ns(self.ns), self.numbering.next("subgraph")
        else:
            # Most graphs have the default name. Their first nodes differ, and a deploy seldom
            # changes those. A `StateGraph`'s very first is START.
            first_nodes = [*islice(graph.nodes, 2)]
            ns, number = self.ns, self.number_call("subgraph", graph.name, first_nodes, input)
        return f"{ns}{NS_SEPARATOR}{number}" if number else ns

    @property
    def numbering(self) -> Numbering:
        """Made on first use, by whichever thread comes first. Most attempts have none."""
        made: Numbering = vars(self).setdefault("_numbering", Numbering())
        return made

    @property
    def ns(self) -> str:
        return self.task.ns_below(self.run.place.ns)

    @property
    def writer(self) -> Callable[[Any], None]:
        return self.sender("custom")

    @cached_property
    def metadata(self) -> dict[str, Any]:
        run, task = self.run, self.task
        metadata = dict(run.config.get("metadata", ()))
        if run.place.thread_id is not None:
            metadata["thread_id"] = run.place.thread_id
        if run.place.ns:
            metadata["checkpoint_ns"] = run.place.ns
        metadata.update(
            langgraph_step=task.step,
            langgraph_node=task.node.name,
            langgraph_triggers=task.triggers,
            langgraph_path=task.path,
            langgraph_checkpoint_ns=self.ns,
        )
        metadata.update(task.node.metadata)
        return metadata

    @cached_property
    def config(self) -> Config:
        run, task = self.run, self.task
        config = TaskConfig(run.config, metadata=self.metadata)
        config.attempt, self.is_in_cycle = self, True
        config.pop("run_id", None)
        config.pop("run_name", None)
        config.pop("callbacks", None)
        if task.node.tags:
            config["tags"] = [*config.get("tags", ()), *task.node.tags]
        if self.config_callbacks and (callbacks := self.config_callbacks(self)):
            config["callbacks"] = callbacks
        config["configurable"] = {
            **run.config["configurable"],
            "checkpoint_ns": self.ns,
            "checkpoint_id": None,
            "checkpoint_map": {**run.place.parents, run.place.ns: task.checkpoint.id},
        }
        if run.graph.dialect:
            run.graph.dialect.complete_config(self, config)
        return config

    @cached_property
    def runtime(self) -> Runtime[Any]:
        from stepwire.runtime import ExecutionInfo, Runtime

        run, task = self.run, self.task
        run_id, self.is_in_cycle = run.config.get("run_id"), True
        return Runtime(
            context=run.resources.context,
            store=run.resources.store,
            stream_writer=self.writer,
            heartbeat=self.heartbeat,
            previous=task.channels.values.get(PREVIOUS),
            execution_info=ExecutionInfo(
                checkpoint_id=task.checkpoint.id,
                checkpoint_ns=self.ns,
                task_id=task.id,
                thread_id=run.place.thread_id,
                run_id=None if run_id is None else str(run_id),
                node_attempt=self.number,
                node_first_attempt_time=self.first_attempt_at,
            ),
            server_info=run.resources.server_info,
            control=run.resources.control,
        )


def calling_attempt(config: Config | None) -> TaskAttempt | None:
    """The task from which a graph is being called, unless the call is for another thread."""
    attempt = config.attempt if isinstance(config, TaskConfig) else CURRENT.get()
    if attempt is None or attempt.task.ended:
        return None
    thread_id = (config or {}).get("configurable", {}).get("thread_id")
    return attempt if thread_id is None or attempt.run.is_on_thread(thread_id) else None


def _failure(attempt: TaskAttempt) -> NodeError | None:
    failed = attempt.task.parent
    return NodeError(failed.node.name, failed.error) if failed and failed.error else None


async def _ready(value: Any) -> Any:
    return value


_SUPPLIERS: dict[str, Callable[[TaskAttempt], Any]] = {
    "config": lambda attempt: attempt.config,
    "runtime": lambda attempt: attempt.runtime,
    "writer": lambda attempt: attempt.writer,
    "store": lambda attempt: attempt.run.resources.store,
    "previous": lambda attempt: attempt.task.channels.values.get(PREVIOUS),
    "error": _failure,
}
