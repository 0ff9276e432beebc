"""What the parts of one run of one graph share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol

from stepwire.cache import BaseCache
from stepwire.checkpoints.journal import Journal
from stepwire.checkpoints.model import Provenance
from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import Config, Durability
from stepwire.control import RunControl
from stepwire.pregel.listeners import Listener, Namespace
from stepwire.pregel.options import DEFAULT_RECURSION_LIMIT, caller_metadata
from stepwire.pregel.tasks import Task
from stepwire.scheduling import Scheduler
from stepwire.spec.graph import GraphSpec

if TYPE_CHECKING:
    from stepwire.runtime import ServerInfo
    from stepwire.store import BaseStore


class Caller(Protocol):
    """An attempt at a task, as the subgraphs and the tasks that it calls see it."""

    run: RunContext
    task: Task

    @property
    def alive(self) -> bool: ...

    def note_progress(self) -> None: ...


class Place(NamedTuple):
    """Where a run stands among its thread's graphs, and where its checkpoints go."""

    thread_id: str | None
    ns: str = ""
    path: Namespace = ()
    """The parts of `ns`, as events carry them."""
    parents: Mapping[str, str] = {}
    """The checkpoint at which each graph above stands, by namespace."""
    saver: BaseCheckpointSaver | None = None
    """The root graph's. A subgraph that stores nothing still hands it down."""
    thread: ThreadReader | None = None
    """None if this graph stores nothing."""


class Resources(NamedTuple):
    """What a run lends to its nodes, and hands down to its subgraphs."""

    context: Any
    store: BaseStore | None
    cache: BaseCache | None
    cache_scope: str | None
    control: RunControl
    server_info: ServerInfo | None


class Resumption(NamedTuple):
    """How the root graph was resumed. Its subgraphs follow suit."""

    answers: Mapping[str, Any] = {}
    asks_again: bool = False
    """Whether a paused task runs even though none of its interrupts was answered."""
    undone: tuple[str, str] = ("", "")
    """After a fork: checkpoints with ids between these two belong to the branch left behind."""


NOT_RESUMED = Resumption()


class RunContext:
    """Fixed when it is made, but for two changes, both by the run's driver: `begin` and `close`."""

    def __init__(
        self,
        graph: GraphSpec,
        config: Config,
        options: Mapping[str, Any],
        *,
        scheduler: Scheduler,
        caller: Caller | None,
        place: Place,
        resources: Resources,
        listeners: Sequence[Listener],
    ) -> None:
        self.graph: Final = graph
        self.config: Final = config
        self.options: Final = options
        self.scheduler: Final = scheduler
        self.caller: Final = caller
        self.place: Final = place
        self.resources: Final = resources
        self.listeners: Final = listeners
        self.modes: Final = {mode for listener in listeners for mode in listener.modes}
        self.durability: Final[Durability] = options.get("durability") or (
            caller.run.durability if caller else "async"
        )
        self.resumption: Resumption = caller.run.resumption if caller else NOT_RESUMED
        self.journal: Journal | None = None
        self.closed = False

    def begin(self, journal: Journal | None, resumption: Resumption) -> None:
        """The run has joined its thread. Until then nothing is stored, whatever happens."""
        self.journal, self.resumption = journal, resumption

    def close(self) -> None:
        self.closed = True

    @property
    def alive(self) -> bool:
        """False once nobody wants the run's writes and events any more."""
        return not self.closed and (self.caller is None or self.caller.alive)

    @property
    def recursion_limit(self) -> int:
        limit: int = self.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
        return limit

    @property
    def max_concurrency(self) -> int | None:
        return self.config.get("max_concurrency")

    @property
    def remembers_calls(self) -> bool:
        """Whether this is a subgraph that keeps its state from one call to the next."""
        return self.graph.checkpointer is True

    @property
    def winds_up(self) -> bool:
        """The host's option, which holds for subgraphs too."""
        return self.caller.run.winds_up if self.caller else self.options.get("winds_up", False)

    def is_on_thread(self, thread_id: object) -> bool:
        """A subgraph's config may have another id for the thread that it shares with its parent."""
        known = self.place.thread_id, self.config["configurable"].get("thread_id")
        return str(thread_id) in map(str, known)

    def emit(self, mode: str, payload: Any) -> None:
        for listener in self.listeners:
            if mode in listener.modes:
                listener.put(self.place.path, mode, payload)

    def provenance(self) -> Provenance:
        given = caller_metadata(self.config).items()
        metadata = {key: value for key, value in given if isinstance(value, str | int | float)}
        caller_id = self.caller.task.id if self.caller else ""
        return Provenance(metadata, dict(self.place.parents), caller_id)
