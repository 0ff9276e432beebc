"""What a `StateGraph` has been told: its schemas, nodes, edges and policies."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from stepwire.channels import BinaryOperatorAggregate, Channel, LastValue
from stepwire.constants import END
from stepwire.errors import InvalidGraphError
from stepwire.graph.schemas import Schema
from stepwire.messages.detection import called_with_langchain
from stepwire.policies import CachePolicy, Retries, TimeoutPolicy, TracePolicy
from stepwire.spec.actions import Action
from stepwire.spec.outline import Outline


class Policies(NamedTuple):
    """A node's policies, or the graph's defaults for them."""

    retry: Retries | None = None
    cache: CachePolicy | None = None
    timeout: TimeoutPolicy | None = None
    error_handler: Any = None
    trace: TracePolicy | None = None

    def over(self, defaults: Policies) -> Policies:
        pairs = zip(self, defaults, strict=True)
        return Policies._make([default if given is None else given for given, default in pairs])


class NodeSpec(NamedTuple):
    action: Action
    schema: Schema
    policies: Policies
    defer: bool
    metadata: Mapping[str, Any]
    destinations: Mapping[str, str | None]
    """The nodes that its `Command`s go to, each with a label for drawings."""

    @property
    def input_schema(self) -> Any:
        return self.schema.declared


class Branch(NamedTuple):
    action: Action
    schema: Schema | None
    ends: Mapping[Hashable, str] | None
    """The node for each thing that the router returns. Without it, the router names nodes."""


class Blueprint:
    def __init__(
        self,
        state_schema: Any,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
    ) -> None:
        self.state_schema = state_schema
        self.context_schema = context_schema
        self.input_schema = input_schema or state_schema
        self.output_schema = output_schema or state_schema
        self.nodes: dict[str, NodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self.branches: dict[str, dict[str, Branch]] = {}
        self.channels: dict[str, Channel] = {}
        self.schemas: dict[Any, Schema] = {}
        self.defaults = Policies()
        self.begun_with_langchain = called_with_langchain()
        """Noted now, since a server or a library may be the one that compiles."""
        for schema in (state_schema, self.input_schema, self.output_schema):
            self.schema(schema)

    def schema(self, declared: Any) -> Schema:
        """A class that the state, or a part of it, is read as. Its keys join the state."""
        if declared not in self.schemas:
            self.schemas[declared] = schema = self.read_schema(declared)
            for key, channel in schema.channels.items():
                known = self.channels.setdefault(key, channel)
                if type(channel) is not LastValue and not _alike(known, channel):
                    raise InvalidGraphError(
                        f"Channel '{key}' already exists with a different type. Give it the same "
                        "reducer in every schema, starting with the state's."
                    )
        return self.schemas[declared]

    def read_schema(self, declared: Any) -> Schema:
        return Schema(declared)

    @property
    def keys(self) -> frozenset[str]:
        """The keys of all its schemas, with those that the engine computes."""
        return frozenset(self.channels).union(*(item.managed for item in self.schemas.values()))

    def outline(self) -> Outline:
        outline = Outline(joins=[join for join in sorted(self.waiting_edges) if join[1] != END])
        for name, node in self.nodes.items():
            if node.defer:
                outline.deferred.add(name)
            for target, label in node.destinations.items():
                outline.add(name, target, label, conditional=True)
        for source, branches in self.branches.items():
            for branch in branches.values():
                for choice, target in (branch.ends or {}).items():
                    outline.add(source, target, str(choice), conditional=True)
        for source, target in self.edges:
            if target != END:
                outline.add(source, target)
        return outline


def _alike(first: Channel, second: Channel) -> bool:
    if isinstance(first, BinaryOperatorAggregate) and isinstance(second, BinaryOperatorAggregate):
        names = {getattr(channel.operator, "__name__", None) for channel in (first, second)}
        return first.operator is second.operator or "<lambda>" in names
    return type(first) is type(second)
