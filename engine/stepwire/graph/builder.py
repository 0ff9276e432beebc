"""Collects a graph's nodes and edges, and refuses what can't run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, Self, get_args, get_origin

from stepwire.annotations import field_types, signature_hints
from stepwire.cache import BaseCache
from stepwire.constants import END, ID_SEPARATOR, NS_SEPARATOR, ROOT, START
from stepwire.control import Command
from stepwire.errors import InvalidGraphError
from stepwire.graph.blueprint import Blueprint, Branch, NodeSpec, Policies
from stepwire.graph.message_form import inferred_form
from stepwire.graph.pregel import Pregel
from stepwire.graph.schemas import Schema
from stepwire.graph.wiring import compile_blueprint
from stepwire.messages.forms import MessageForm
from stepwire.policies import CachePolicy, Retries, Timeout, TracePolicy, timeout_policy
from stepwire.spec.actions import action_for, name_of
from stepwire.spec.generators import as_node, as_router
from stepwire.spec.graph import Checkpointer

if TYPE_CHECKING:
    from stepwire.store import BaseStore


class StateGraph(Blueprint):
    """Nodes that each take the state and return an update to it."""

    def __class_getitem__(cls, _: Any) -> type[Self]:
        return cls

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: Mapping[str, Any] | None = None,
        input_schema: Any = None,
        destinations: Mapping[str, str] | Collection[str] | None = None,
        retry_policy: Retries | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        timeout: Timeout | None = None,
        trace_policy: TracePolicy | None = None,
    ) -> Self:
        """Add `add_node(name, function)`, or `add_node(function)` under its own name.

        With `defer`, the node waits until the run has nothing else to do.
        """
        if not isinstance(node, str):
            node, action = name_of(node) or type(node).__name__, node
        self._check_name(node)
        try:
            call = as_node(action_for(action))
        except InvalidGraphError as error:
            raise InvalidGraphError(f"Node `{node}`: {error}") from None
        reads, returns = signature_hints(action)
        schema = self.schema(input_schema) if input_schema else self._annotated_schema(reads)
        if not isinstance(destinations, Mapping):
            destinations = dict.fromkeys(destinations or _goto_names(returns))
        self.nodes[node] = NodeSpec(
            call,
            schema or self.schema(self.state_schema),
            Policies(
                retry_policy, cache_policy, timeout_policy(timeout), error_handler, trace_policy
            ),
            defer,
            metadata or {},
            destinations,
        )
        return self

    def set_node_defaults(
        self,
        *,
        retry_policy: Retries | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        timeout: Timeout | None = None,
    ) -> Self:
        """Set policies for every node that has none of its own."""
        given = Policies(retry_policy, cache_policy, timeout_policy(timeout), error_handler)
        self.defaults = given.over(self.defaults)
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after a node, or, as a join, after every node of a list."""
        sources = [start_key] if isinstance(start_key, str) else list(start_key)
        if END in sources:
            raise InvalidGraphError("END cannot be a start node: nothing runs after it.")
        if end_key == START:
            raise InvalidGraphError("START cannot be an end node: lead the edge to a node.")
        if isinstance(start_key, str):
            self.edges.add((start_key, end_key))
        else:
            self.waiting_edges.add((tuple(sources), end_key))
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """After `source`, go where `path(state)` says: to nodes, `Send`s, or keys of `path_map`."""
        name = name_of(path) or "condition"
        branches = self.branches.setdefault(source, {})
        if name in branches and name not in ("<lambda>", "condition"):
            raise InvalidGraphError(
                f"Branch with name `{name}` already exists for node `{source}`."
            )
        reads, returns = signature_hints(path)
        if path_map is None and get_origin(returns) is Literal:
            path_map = get_args(returns)
        if path_map is not None and not isinstance(path_map, Mapping):
            path_map = {end: end for end in path_map}
        schema = self._annotated_schema(reads)
        key = f"{name} {len(branches)}" if name in branches else name
        branches[key] = Branch(
            as_router(action_for(path)), schema, None if path_map is None else dict(path_map)
        )
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add nodes, each a function or `(name, function)`, with edges from each to the next."""
        if not nodes:
            raise InvalidGraphError("Sequence requires at least one node.")
        known = len(self.nodes)
        for node in nodes:
            self.add_node(*node) if isinstance(node, tuple) else self.add_node(node)
        for start, end in pairwise(list(self.nodes)[known:]):
            self.add_edge(start, end)
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        cache: BaseCache | None = None,
        store: BaseStore | None = None,
        interrupt_before: Collection[str] | None = None,
        interrupt_after: Collection[str] | None = None,
        debug: bool = False,
        name: str | None = None,
        transformers: Sequence[Callable[[tuple[str, ...]], Any]] | None = None,
        message_form: MessageForm | None = None,
    ) -> CompiledStateGraph:
        """A graph to run.

        A subgraph uses its parent's checkpointer. With `checkpointer=True` it also keeps its
        state from call to call, and with `False` it stores nothing. By default its messages are
        LangChain's objects if its own code imports LangChain, and otherwise plain.
        """
        self.validate()
        return CompiledStateGraph(
            self,
            checkpointer=checkpointer,
            cache=cache,
            store=store,
            interrupt_before_nodes=interrupt_before or [],
            interrupt_after_nodes=interrupt_after or [],
            debug=debug,
            name=name or "LangGraph",
            stream_transformers=tuple(transformers or ()),
            message_form=message_form or inferred_form(self),
        )

    def validate(self) -> Self:
        links = [
            *self.edges,
            *((source, end) for sources, end in self.waiting_edges for source in sources),
            *((name, end) for name, node in self.nodes.items() for end in node.destinations),
        ]
        for source, branches in self.branches.items():
            ends = [end for branch in branches.values() for end in (branch.ends or {}).values()]
            links += [(source, end) for end in [END, *ends]]
        for source, end in links:
            if source != START and source not in self.nodes:
                raise InvalidGraphError(
                    f"Found edge starting at unknown node '{source}'. Add it with add_node()."
                )
            if end != END and end not in self.nodes:
                raise InvalidGraphError(
                    f"Found edge ending at unknown node `{end}`, from `{source}`. Add it with "
                    "add_node()."
                )
        if all(source != START for source, _ in links):
            raise InvalidGraphError(
                "Graph must have an entrypoint: add at least one edge from START to another node."
            )
        return self

    def _annotated_schema(self, annotation: Any) -> Schema | None:
        """The schema that a function's parameter names, if that is a class with keys."""
        if not isinstance(annotation, type):
            return None
        known = self.schemas.get(annotation)
        if known and known.keys not in (ROOT, ()):
            return known
        return self.schema(annotation) if field_types(annotation) else None

    def _check_name(self, name: str) -> None:
        if name in self.nodes:
            raise InvalidGraphError(f"Node `{name}` already present. Give this one another name.")
        if name in (START, END):
            raise InvalidGraphError(f"Node `{name}` is reserved. Give it another name.")
        for character in (NS_SEPARATOR, ID_SEPARATOR):
            if character in name:
                raise InvalidGraphError(
                    f"'{character}' is a reserved character and is not allowed in the name of "
                    f"node `{name}`."
                )


class CompiledStateGraph(Pregel):
    def __init__(self, builder: StateGraph, **settings: Any) -> None:
        self.builder = builder
        self.spec = compile_blueprint(builder, **settings)
        self.validate()

    def __class_getitem__(cls, _: Any) -> type[Self]:
        return cls


def _goto_names(returns: Any) -> tuple[str, ...]:
    """The names in an annotation like `Command[Literal["a", "b"]]`, alone or in a union."""
    for option in (returns, *get_args(returns)):
        if get_origin(option) is Command and get_origin(names := get_args(option)[0]) is Literal:
            return get_args(names)
    return ()
