"""What stays the same for the length of one run of one graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

from stepwire.cache import CACHE_SCOPE
from stepwire.checkpoints.model import Provenance
from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import NS_SEPARATOR, Config, Durability
from stepwire.control import RunControl
from stepwire.pregel.options import (
    DEFAULT_RECURSION_LIMIT,
    caller_metadata,
    lasting_ns,
    merge_configs,
)
from stepwire.pregel.task_attempt import TaskAttempt, calling_attempt
from stepwire.scheduling import Scheduler
from stepwire.streams.listeners import Listener

if TYPE_CHECKING:
    from stepwire.cache import BaseCache
    from stepwire.checkpoints.journal import Journal
    from stepwire.pregel.graph import Pregel
    from stepwire.runtime import ServerInfo
    from stepwire.store import BaseStore

_DURABILITIES = get_args(Durability)


@dataclasses.dataclass(slots=True)
class Resumption:
    """How the root graph was resumed. Its subgraphs follow suit."""

    answers: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    asks_again: bool = False
    """Whether a paused task runs even though none of its interrupts was answered."""
    passes_breakpoints: bool = False
    undone: tuple[str, str] = ("", "")
    """After a fork: checkpoints with ids between these two belong to the branch left behind."""


_NOT_RESUMED = Resumption()


class RunContext:
    def __init__(
        self, graph: Pregel, config: Config | None, options: Mapping[str, Any], scheduler: Scheduler
    ) -> None:
        self.graph = graph
        self.options = options
        self.scheduler = scheduler
        self.ns = ""
        self.path: tuple[str, ...] = ()
        self.parents: Mapping[str, str] = {}
        self.resumption = _NOT_RESUMED
        self.journal: Journal | None = None
        self.modes: Collection[str] = ()
        self.listeners: Sequence[Listener] = ()
        self.is_pulled = False
        """Whether the run stands still while its caller deals with an event."""
        self.closed = False
        self.caller = caller = calling_attempt(config)
        config = merge_configs(caller.run.config if caller else None, graph.config, config)
        self.config: Config = config
        self.recursion_limit: int = config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
        self.max_concurrency: int | None = config.get("max_concurrency")
        self.user_context: Any = _coerce(options.get("context"), graph.context_schema)
        self.store: BaseStore | None = graph.store
        self.cache: BaseCache | None = graph.cache
        self.cache_scope: str | None = caller.run.cache_scope if caller else CACHE_SCOPE.get()
        self.control: RunControl = options.get("control") or (
            caller.run.control if caller else RunControl()
        )
        self.durability: Durability = options.get("durability") or "async"
        self.server_info: ServerInfo | None = options.get("server_info")
        thread_id = config["configurable"].get("thread_id")
        self.thread_id = None if thread_id is None else str(thread_id)
        self.thread: ThreadReader | None = None
        self.saver: BaseCheckpointSaver | None = None
        """The root graph's. A subgraph that stores nothing still hands it down."""
        if caller:
            self._nest_in(caller)
        elif graph.checkpointer:
            self.saver = self._saver()
        if self.saver and graph.checkpointer is not False:
            self.thread = ThreadReader(self.saver, self._required_thread_id(), scheduler)
        self._check()

    @property
    def alive(self) -> bool:
        """False once nobody wants the run's writes and events any more."""
        return not self.closed and (self.caller is None or self.caller.alive)

    @property
    def remembers_calls(self) -> bool:
        """Whether this is a subgraph that keeps its state from one call to the next."""
        return self.graph.checkpointer is True

    @property
    def winds_up(self) -> bool:
        """The host's option, which holds for subgraphs too."""
        return self.caller.run.winds_up if self.caller else self.options.get("winds_up", False)

    @property
    def is_dispensable(self) -> bool:
        """Under `exit`, a subgraph that runs from start to end leaves nothing behind."""
        if self.durability != "exit" or not self.caller or self.remembers_calls:
            return False
        return self.journal is not None and self.journal.is_new

    def listen(self, listener: Listener) -> None:
        self.listeners = (*self.listeners, listener)
        self.modes = listener.modes.union(self.modes)

    def emit(self, mode: str, payload: Any) -> None:
        for listener in self.listeners:
            if mode in listener.modes:
                listener.put(self.path, mode, payload)

    def provenance(self) -> Provenance:
        given = caller_metadata(self.config).items()
        metadata = {key: value for key, value in given if isinstance(value, str | int | float)}
        return Provenance(metadata, dict(self.parents), self.caller.task.id if self.caller else "")

    def _nest_in(self, caller: TaskAttempt) -> None:
        above, options = caller.run, self.options
        self.ns = caller.next_subgraph_ns()
        if self.remembers_calls:
            self.ns = lasting_ns(self.ns)
        self.path = tuple(self.ns.split(NS_SEPARATOR))
        self.parents = {**above.parents, above.ns: caller.task.checkpoint.id}
        self.resumption = above.resumption
        self.durability = options.get("durability") or above.durability
        self.server_info = above.server_info
        if self.user_context is None:
            self.user_context = above.user_context
        self.store = self.store if above.store is None else above.store
        self.cache = self.cache if above.cache is None else above.cache
        self.saver = above.saver
        if above.saver:
            self.thread_id = above.thread_id
        for listener in above.listeners:
            if listener.subgraphs:
                self.listen(listener)

    def _saver(self) -> BaseCheckpointSaver:
        if not isinstance(self.graph.checkpointer, BaseCheckpointSaver):
            raise RuntimeError(
                "checkpointer=True cannot be used for root graphs: it is for a subgraph, which "
                "borrows its parent's. Pass a saver, such as InMemorySaver()."
            )
        return self.graph.checkpointer

    def _required_thread_id(self) -> str:
        if self.thread_id is None:
            raise ValueError(
                "A graph with a checkpointer needs a thread_id: "
                'pass config={"configurable": {"thread_id": "…"}}.'
            )
        return self.thread_id

    def _check(self) -> None:
        if self.recursion_limit < 1:
            raise ValueError("recursion_limit must be at least 1.")
        if self.max_concurrency is not None and self.max_concurrency < 1:
            raise ValueError("max_concurrency must be at least 1.")
        if self.durability not in _DURABILITIES:
            raise ValueError(f"durability is one of {_DURABILITIES}, not {self.durability!r}.")


def _coerce(context: Any, schema: Any) -> Any:
    """A dict as an instance of the context schema, if that is a dataclass or a model."""
    if isinstance(context, dict) and (
        dataclasses.is_dataclass(schema) or hasattr(schema, "model_fields")
    ):
        return schema(**context)
    return context
