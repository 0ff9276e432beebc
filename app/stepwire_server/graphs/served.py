"""The interface through which an executor drives a graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from stepwire import (
    BaseCheckpointSaver,
    BaseStore,
    Config,
    Durability,
    Listener,
    RunControl,
    RunResult,
    ServerInfo,
    StateSnapshot,
    StateUpdate,
)
from stepwire_server.graphs.context import ContextShape
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.graphs.shape import InputShape


@dataclass(frozen=True, slots=True)
class GraphStorage:
    """Where a graph's state is kept, and the config that names a thread or a checkpoint there."""

    saver: BaseCheckpointSaver
    store: BaseStore
    config: Config

    @property
    def run_config(self) -> Config:
        """LangChain copies `configurable.model` to events' metadata, unless that has the key."""
        if "model" not in self.config["configurable"]:
            return self.config
        return self.config | {"metadata": {"model": None, **self.config.get("metadata", {})}}


@dataclass(frozen=True, slots=True, kw_only=True)
class Invocation:
    input: Any
    """The graph's input, a `Command`, or None to go on from the checkpoint."""
    listeners: Sequence[Listener]
    control: RunControl
    server_info: ServerInfo
    context: Any
    durability: Durability
    interrupt_before: Sequence[str] | None
    interrupt_after: Sequence[str] | None
    recovering: bool


class ServedGraph(ABC):
    name: str
    source: Any
    """The graph as its project compiled it."""
    node_names: Collection[str]
    input_shape: InputShape
    state_shape: InputShape
    context_shape: ContextShape

    def info(self) -> GraphInfo:
        keys, context = self.input_shape.keys, self.context_shape.context_keys
        accepted = None if context.accepted is None else _plain_names(context.accepted)
        return GraphInfo(
            self.name,
            _plain_names(self.node_names),
            None if keys is None else _plain_names(keys),
            context._replace(accepted=accepted),
        )

    @abstractmethod
    async def run(self, storage: GraphStorage, invocation: Invocation) -> RunResult:
        """Run to the end or to a pause. A drain raises `GraphDrained`.

        The first save that has a record of the root namespace must hold all that the input does.
        """

    @abstractmethod
    async def state(self, storage: GraphStorage, *, subgraphs: bool = False) -> StateSnapshot: ...

    @abstractmethod
    async def history(
        self, storage: GraphStorage, limit: int, before: str | None
    ) -> list[StateSnapshot]: ...

    @abstractmethod
    async def edit(
        self, storage: GraphStorage, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config: ...

    @abstractmethod
    def drawing(self, xray: bool | int = False) -> Any:
        """An object with `nodes`, `edges`, `to_json()` and `draw_mermaid()`."""

    @abstractmethod
    def schemas(self) -> dict[str, Any]:
        """JSON schemas, under `input`, `output`, `state` and `context`."""


def plain_name(name: str) -> str:
    """A name may be a member of the project's `StrEnum`, a class that the server lacks."""
    return str.__str__(name)


def _plain_names(names: Collection[str]) -> frozenset[str]:
    return frozenset(map(plain_name, names))
