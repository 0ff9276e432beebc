"""Turns what a config names into a served graph: a graph, a builder, or a factory of either."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Any

from stepwire import Config, Pregel, RunResult, StateGraph, StateSnapshot, StateUpdate
from stepwire_server.errors import StartupError
from stepwire_server.graphs.context import is_required
from stepwire_server.graphs.converted import ConvertedGraph
from stepwire_server.graphs.native import NativeGraph
from stepwire_server.graphs.served import GraphStorage, Invocation, ServedGraph

INSTALL_EXTRA = "To serve LangGraph's graphs, run: pip install 'stepwire[langgraph]'"

_LANGGRAPHS = frozenset({"langgraph.graph.state.StateGraph", "langgraph.pregel.main.Pregel"})


async def from_source(name: str, source: Any) -> ServedGraph:
    if not inspect.isroutine(source) and not isinstance(source, partial):
        return _adopt(name, source)
    factory = _Factory(source)
    try:
        async with factory.build({"configurable": {"graph_id": name}}) as built:
            graph = _adopt(name, built)
    except KeyError as error:
        if factory.takes_config:
            error.add_note(
                "A factory is called at start too, without a run's config: use defaults."
            )
        raise
    # LangGraph's own server calls every factory for every run, and its projects count on that.
    once = not (isinstance(graph, ConvertedGraph) or factory.takes_config or factory.manages)
    return graph if once else RebuiltGraph(graph, factory)


def _adopt(name: str, source: Any) -> ServedGraph:
    if isinstance(source, StateGraph):
        source = source.compile()
    if isinstance(source, Pregel):
        return NativeGraph(name, source)
    if _LANGGRAPHS.intersection(map(_full_name, type(source).__mro__)):
        try:
            return ConvertedGraph(name, source)
        except ImportError as error:
            raise StartupError(f"{error} {INSTALL_EXTRA}") from error
    raise StartupError(
        f"It is a {type(source).__module__}.{type(source).__name__}, not a compiled graph, a "
        "StateGraph or a function that returns one."
    )


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


class _Factory:
    """A function, or a context manager, that makes a graph, perhaps from a run's config."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.manages = False
        """Whether it has turned out to be a context manager."""
        parameters = inspect.signature(function).parameters.values()
        wanted = [item for item in parameters if is_required(item) or _is_config(item)]
        if len(wanted) > 1 or any(map(_is_runtime, wanted)):
            raise StartupError(
                f"A factory may take the run's config and nothing else, but this one takes "
                f"{[item.name for item in wanted]}. Read the runtime in the nodes."
            )
        self._parameter = wanted[0] if wanted else None
        self.takes_config = bool(wanted)

    @asynccontextmanager
    async def build(self, config: Config) -> AsyncIterator[Any]:
        call, parameter = self._function, self._parameter
        if parameter and parameter.kind is parameter.POSITIONAL_ONLY:
            call = partial(call, config)
        elif parameter:
            call = partial(call, **{parameter.name: config})
        made = await asyncio.to_thread(call)  # A plain function may block.
        made = await made if inspect.isawaitable(made) else made
        self.manages = isinstance(made, AbstractAsyncContextManager | AbstractContextManager)
        if isinstance(made, AbstractAsyncContextManager):
            async with made as graph:
                yield graph
        elif isinstance(made, AbstractContextManager):
            with made as graph:
                yield graph
        else:
            yield made


def _is_config(parameter: inspect.Parameter) -> bool:
    return parameter.name == "config" or "RunnableConfig" in str(parameter.annotation)


def _is_runtime(parameter: inspect.Parameter) -> bool:
    return parameter.name == "runtime" or "Runtime" in str(parameter.annotation)


class RebuiltGraph(ServedGraph):
    """Built anew for each run. The one built at start describes the graph and reads its threads."""

    def __init__(self, model: ServedGraph, factory: _Factory) -> None:
        self._model, self._factory = model, factory
        self.name, self.source, self.node_names = model.name, model.source, model.node_names
        self.input_shape, self.state_shape = model.input_shape, model.state_shape
        self.context_shape = model.context_shape

    async def run(self, storage: GraphStorage, invocation: Invocation) -> RunResult:
        config = {key: value for key, value in storage.config.items() if value is not None}
        config["configurable"] = config["configurable"] | {"graph_id": self.name}
        async with self._factory.build(config) as built:
            graph = _adopt(self.name, built)
            if _outline(graph) != _outline(self):
                raise ValueError(
                    f"The factory of {self.name!r} built {_outline(graph)} for this run, but "
                    f"{_outline(self)} at start. Keep those the same, or serve two graphs."
                )
            return await graph.run(storage, invocation)

    async def state(self, storage: GraphStorage, *, subgraphs: bool = False) -> StateSnapshot:
        return await self._model.state(storage, subgraphs=subgraphs)

    async def history(
        self, storage: GraphStorage, limit: int, before: str | None
    ) -> list[StateSnapshot]:
        return await self._model.history(storage, limit, before)

    async def edit(
        self, storage: GraphStorage, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return await self._model.edit(storage, supersteps)

    def drawing(self, xray: bool | int = False) -> Any:
        return self._model.drawing(xray)

    def schemas(self) -> dict[str, Any]:
        return self._model.schemas()


def _outline(graph: ServedGraph) -> str:
    keys = sorted(graph.state_shape.keys or ())
    return f"the nodes {sorted(graph.node_names)} and the keys {keys}"
