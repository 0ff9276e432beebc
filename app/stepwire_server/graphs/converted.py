"""A graph that LangGraph built, with what LangGraph's own server gives to its nodes."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from stepwire import Config, Pregel, RunResult, ServerInfo
from stepwire_server.graphs.native import NativeGraph
from stepwire_server.graphs.served import GraphStorage, Invocation


class ConvertedGraph(NativeGraph):
    def __init__(self, name: str, source: Any) -> None:
        from stepwire_langgraph.graphs import as_root, compiled

        theirs = compiled(source)
        super().__init__(name, as_root(theirs, checkpointer=None))
        self.source = theirs

    async def run(self, storage: GraphStorage, invocation: Invocation) -> RunResult:
        if invocation.context is None:
            invocation = replace(invocation, context=self.context_shape.context_keys.fitted({}))
        config = _with_server_keys(storage.config, invocation.server_info)
        return await super().run(replace(storage, config=config), invocation)

    def _runner(self, graph: Pregel) -> Callable[..., Awaitable[RunResult]]:
        """LangGraph's server runs a graph by its `astream`, which a subclass may have wrapped."""
        from stepwire_langgraph.nodes import overrides
        from stepwire_langgraph.own_stream import run_through_astream

        if overrides(type(self.source), "astream"):
            return partial(run_through_astream, self.source, graph)
        return graph.arun


class User(UserDict[str, Any]):
    """The caller as LangGraph's `BaseUser`, with the claims of their token as items.

    It is no `dict`, because a `RemoteGraph` sends each one in `configurable` to its server.
    """

    is_authenticated = True

    @property
    def identity(self) -> str:
        return str(self["identity"])

    @property
    def display_name(self) -> str:
        return str(self.get("name", self.identity))

    @property
    def permissions(self) -> list[str]:
        return list(self.get("permissions", ()))


def _with_server_keys(config: Config, server: ServerInfo) -> Config:
    names = {"assistant_id": server.assistant_id, "graph_id": server.graph_id}
    keys: Config = {**names, "run_id": config.get("run_id")}
    if server.user and (identity := server.user.identity):
        keys["langgraph_auth_user"] = User(server.user.claims, identity=identity)
        keys["langgraph_auth_user_id"] = identity
    return config | {
        "configurable": config["configurable"] | keys,
        "metadata": names | config.get("metadata", {}),
    }
