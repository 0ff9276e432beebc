"""Compiles a `StateGraph` to channels and nodes.

Each key of the state is a channel. Each node has a trigger that edges and `goto` write to, and
one barrier for each join that leads to it. A hidden first node writes the input to the state.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepwire.annotations import is_dataclass_or_model
from stepwire.channels import Channel, Deferred, GraphInput, NamedBarrierValue, UntrackedValue
from stepwire.constants import END, ROOT, START, Write
from stepwire.control import Command, Send
from stepwire.errors import InvalidUpdateError
from stepwire.graph.blueprint import Blueprint, Branch, NodeSpec, Policies
from stepwire.graph.nodes import RunnableNode
from stepwire.graph.schemas import Schema
from stepwire.messages import add_messages, with_ids
from stepwire.policies import retry_policies
from stepwire.spec.actions import INJECTED, action_for, cannot_block
from stepwire.spec.graph import GraphSpec
from stepwire.spec.nodes import PregelNode, ResultWriter, Router, select
from stepwire.spec.tables import Tables
from stepwire.spec.writes import WriteMapper


def compile_blueprint(blueprint: Blueprint, **settings: Any) -> GraphSpec:
    wiring, state = _Wiring(blueprint), blueprint.schema(blueprint.state_schema)
    output, keys = blueprint.schema(blueprint.output_schema), list(blueprint.channels)
    nodes = {START: wiring.start_node()}
    nodes |= {name: wiring.node(name, spec) for name, spec in blueprint.nodes.items()}
    tables = Tables(
        nodes,
        {
            START: GraphInput(blueprint.input_schema, wiring.stored_input),
            **blueprint.channels,
            **wiring.joins,
        },
        wiring.writer(wiring.mapper, []),
        signals={name for name, _ in wiring.trigger_writes.values()} - wiring.joins.keys(),
        joins=frozenset(wiring.joins),
        managed={
            key: how for schema in blueprint.schemas.values() for key, how in schema.managed.items()
        },
        validate=state.validate if state.is_model else None,
    )
    return GraphSpec(
        tables=tables,
        input_channels=START,
        output_channels=output.keys,
        stream_channels=ROOT if keys == [ROOT] else keys,
        stream_mode="updates",
        context_schema=blueprint.context_schema,
        input_schema=blueprint.input_schema,
        output_schema=blueprint.output_schema,
        as_state=state.instance,
        as_output=output.instance,
        declared_outline=blueprint.outline,
        **settings,
    )


class _Wiring:
    """Works out, for each node, what triggers it and what it writes when it ends."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self.trigger_writes: dict[str, Write] = {
            name: (f"branch:to:{name}", None) for name in blueprint.nodes
        }
        self.joins: dict[str, Channel] = {
            self.trigger_writes[name][0]: Deferred({None})
            for name, node in blueprint.nodes.items()
            if node.defer
        }
        self.mapper = WriteMapper(frozenset(blueprint.channels), self.trigger_writes)
        input_keys = frozenset(blueprint.schema(blueprint.input_schema).channels)
        self._input = WriteMapper(input_keys, self.trigger_writes)
        self._stored_keys = frozenset(
            key for key in input_keys if not isinstance(blueprint.channels[key], UntrackedValue)
        )
        self._fields = frozenset(
            key
            for schema in blueprint.schemas.values()
            for key in (*schema.channels, *schema.managed)
        )
        self._triggers = {name: [trigger] for name, (trigger, _) in self.trigger_writes.items()}
        self._edge_writes: dict[str, list[Write]] = {name: [] for name in (START, *blueprint.nodes)}
        self._message_keys = frozenset(
            key for key, channel in blueprint.channels.items() if _holds_messages(channel)
        )
        for source, end in sorted(blueprint.edges):
            if end != END:
                self._edge_writes[source].append(self.trigger_writes[end])
        for sources, end in sorted(blueprint.waiting_edges):
            if end != END:
                self._add_join(sources, end)

    def stored_input(self, input: Any) -> Any:
        """The input, less the keys that the graph ignores or must not store."""
        keys = self._stored_keys
        if ROOT in self._input.keys or (type(input) is dict and keys.issuperset(input)):
            return input
        has_keys = isinstance(input, Mapping) or is_dataclass_or_model(type(input))
        if has_keys and not isinstance(input, Command | Send):
            return {key: value for key, value in self._input.writes(input) if key in keys}
        return input

    def start_node(self) -> PregelNode:
        blueprint = self._blueprint
        return RunnableNode(
            START,
            triggers=(START,),
            read=select(START),
            actions=(),
            write=self.writer(self._input, self._edge_writes[START]),
            routers=self._routers(START, blueprint.schema(blueprint.state_schema)),
            hidden=True,
        )

    def node(self, name: str, spec: NodeSpec) -> PregelNode:
        policies = spec.policies.over(self._blueprint.defaults)
        return RunnableNode(
            name,
            triggers=tuple(self._triggers[name]),
            read=spec.schema.reader,
            actions=(spec.action,),
            write=self.writer(self.mapper, self._edge_writes[name]),
            routers=self._routers(name, spec.schema),
            retry=retry_policies(policies.retry),
            cache=policies.cache,
            timeout=policies.timeout,
            handler=self._handler(name, spec, policies),
            metadata=spec.metadata,
        )

    def _add_join(self, sources: tuple[str, ...], end: str) -> None:
        name = f"join:{'+'.join(sources)}:{end}"
        deferred = self._blueprint.nodes[end].defer
        self.joins[name] = Deferred({*sources}) if deferred else NamedBarrierValue(str, {*sources})
        self._triggers[end].append(name)
        for source in sources:
            self._edge_writes[source].append((name, source))

    def writer(self, mapper: WriteMapper, edge_writes: list[Write]) -> ResultWriter:
        writes, message_keys = mapper.writes, self._message_keys
        keys = frozenset(() if ROOT in mapper.keys else mapper.keys)

        def write(result: Any) -> list[Write]:
            if (
                type(result) is dict
                and result
                and keys.issuperset(result)
                and message_keys.isdisjoint(result)
            ):
                return [*result.items(), *edge_writes]
            # Ids are given before the write is stored, so that its replay gives the same ones.
            return [
                (key, with_ids(value) if key in message_keys else value)
                for key, value in writes(result)
            ] + edge_writes

        return write

    def _handler(self, name: str, spec: NodeSpec, policies: Policies) -> PregelNode | None:
        if policies.error_handler is None:
            return None
        has_handler, defaults = spec.policies.error_handler is not None, self._blueprint.defaults
        return RunnableNode(
            f"__error_handler__{name}" if has_handler else "__default_error_handler__",
            triggers=(),
            read=spec.schema.reader,
            actions=(action_for(policies.error_handler, accepts=(*INJECTED, "error")),),
            write=self.writer(self.mapper, []),
            retry=retry_policies(defaults.retry),
            timeout=defaults.timeout,
        )

    def _routers(self, source: str, schema: Schema) -> tuple[Router, ...]:
        return tuple(
            Router(
                (branch.schema or schema).reader,
                replace(branch.action, run_inline=cannot_block(branch.action.source, self._fields)),
                self._router_writer(source, branch),
            )
            for branch in self._blueprint.branches.get(source, {}).values()
        )

    def _router_writer(self, source: str, branch: Branch) -> ResultWriter:
        route, ends = self.mapper.route, branch.ends
        if ends is None:
            return route

        def write(result: Any) -> list[Write]:
            choices = result if isinstance(result, list | tuple) else (result,)
            for choice in choices:
                if not isinstance(choice, Send) and choice not in ends:
                    raise _UnmappedRouteError(
                        f"The router of {source!r} returned {choice!r}, which is not one of "
                        f"{list(ends)}."
                    )
            return route(
                [choice if isinstance(choice, Send) else ends[choice] for choice in choices]
            )

        return write


class _UnmappedRouteError(InvalidUpdateError, KeyError):
    __str__ = Exception.__str__


def _holds_messages(channel: Channel) -> bool:
    reducer = getattr(channel, "operator", None)
    return getattr(reducer, "func", reducer) is add_messages
