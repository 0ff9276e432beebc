"""Compiles a `StateGraph` to channels and nodes.

Each key of the state is a channel. Each node has a trigger that edges and `goto` write to, and
one barrier for each join that leads to it. A hidden first node writes the input to the state.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from stepwire.annotations import is_dataclass_or_model
from stepwire.channels import (
    BinaryOperatorAggregate,
    Channel,
    Deferred,
    DeltaChannel,
    GraphInput,
    NamedBarrierValue,
    UntrackedValue,
)
from stepwire.constants import END, ROOT, START, Write
from stepwire.control import Command, Overwrite, Send
from stepwire.errors import InvalidUpdateError
from stepwire.graph.blueprint import Blueprint, Branch, NodeSpec, Policies
from stepwire.graph.message_form import bound_to, holds_messages
from stepwire.graph.mistakes import Join, Lookout, uneven_fan_ins
from stepwire.graph.nodes import RunnableNode
from stepwire.graph.schemas import Schema
from stepwire.messages import is_message, with_ids
from stepwire.messages.forms import MessageForm
from stepwire.policies import retry_policies
from stepwire.spec.actions import INJECTED, Action, action_for, cannot_block
from stepwire.spec.generators import as_node
from stepwire.spec.graph import GraphSpec
from stepwire.spec.nodes import PregelNode, Reader, ResultWriter, Router, select
from stepwire.spec.tables import Tables
from stepwire.spec.triggers import edge_trigger, join_trigger
from stepwire.spec.writes import WriteMapper


def compile_blueprint(blueprint: Blueprint, **settings: Any) -> GraphSpec:
    dialect = settings.get("dialect")
    lookout = Lookout(blueprint, settings["name"], dialect.logged_mistakes if dialect else set())
    for mistake in uneven_fan_ins(blueprint):
        lookout.report(mistake)
    form = settings["message_form"]
    wiring, state = _Wiring(blueprint, lookout, form), blueprint.schema(blueprint.state_schema)
    output, keys = blueprint.schema(blueprint.output_schema), list(blueprint.channels)
    nodes = {START: wiring.start_node()}
    nodes |= {name: wiring.node(name, spec) for name, spec in blueprint.nodes.items()}
    tables = Tables(
        nodes,
        {
            START: GraphInput(blueprint.input_schema, wiring.stored_input),
            **{key: bound_to(form, channel) for key, channel in blueprint.channels.items()},
            **wiring.joins,
        },
        wiring.writer(wiring.mapper, []),
        signals={name for name, _ in wiring.trigger_writes.values()} - wiring.joins.keys(),
        joins=frozenset(wiring.joins),
        managed={
            key: how for schema in blueprint.schemas.values() for key, how in schema.managed.items()
        },
        validate=state.validate if state.is_model else None,
        at_end=partial(lookout.check_joins, wiring.waits) if wiring.waits else None,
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


class _Opening(NamedTuple):
    """What the first node reads in a graph whose reducers have defaults."""

    input: Any
    unwritten: list[str]
    """Those of their keys that the thread has no value for."""


class _Wiring:
    """Works out, for each node, what triggers it and what it writes when it ends."""

    def __init__(self, blueprint: Blueprint, lookout: Lookout, form: MessageForm) -> None:
        self._blueprint = blueprint
        self._lookout = lookout
        self.waits: dict[str, Join] = {}
        self._form = form
        self.trigger_writes: dict[str, Write] = {
            name: (edge_trigger(name), None) for name in blueprint.nodes
        }
        self.joins: dict[str, Channel] = {
            self.trigger_writes[name][0]: Deferred({None})
            for name, node in blueprint.nodes.items()
            if node.defer
        }
        self.mapper = WriteMapper(frozenset(blueprint.channels), self.trigger_writes)
        self._input_schema = blueprint.schema(blueprint.input_schema)
        input_keys = frozenset(self._input_schema.channels)
        self._input = WriteMapper(input_keys, self.trigger_writes)
        self._stored_keys = frozenset(
            key for key in input_keys if not isinstance(blueprint.channels[key], UntrackedValue)
        )
        self._fields = blueprint.keys
        self._may_hold_clients = any(
            isinstance(channel, UntrackedValue) for channel in blueprint.channels.values()
        )
        self._with_defaults = {
            key: channel
            for key, channel in blueprint.channels.items()
            if isinstance(channel, BinaryOperatorAggregate) and channel.has_default
        }
        self._triggers = {name: [trigger] for name, (trigger, _) in self.trigger_writes.items()}
        self._edge_writes: dict[str, list[Write]] = {name: [] for name in (START, *blueprint.nodes)}
        self._message_keys = frozenset(
            key for key, channel in blueprint.channels.items() if holds_messages(channel)
        )
        self._give_ids: dict[str, Callable[[Any], Any]] = {
            key: partial(with_ids, form=self._form) if key in self._message_keys else _ids_among
            for key, channel in blueprint.channels.items()
            if key in self._message_keys or isinstance(channel, DeltaChannel)
        }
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
            writes = self._input.writes(self._input_schema.by_name(input))
            return {key: value for key, value in writes if key in keys}
        return input

    def start_node(self) -> PregelNode:
        blueprint = self._blueprint
        return RunnableNode(
            START,
            triggers=(START,),
            read=self._input_reader(),
            actions=(),
            write=self._input_writer(),
            routers=self._routers(START, blueprint.schema(blueprint.state_schema)),
            hidden=True,
        )

    def _input_reader(self) -> Reader:
        keys = self._with_defaults
        if not keys:
            return select(START)
        return lambda values: _Opening(values.get(START), [k for k in keys if k not in values])

    def _input_writer(self) -> ResultWriter:
        write = self.writer(self._input, self._edge_writes[START])
        if not self._with_defaults and not self._input_schema.aliases:
            return write

        def write_input(given: Any) -> list[Write]:
            input, unwritten = given if isinstance(given, _Opening) else (given, [])
            writes = write(self._input_schema.by_name(input))
            firsts = [(key, Overwrite(self._first_value(key, writes))) for key in unwritten]
            return [*firsts, *(item for item in writes if item[0] not in unwritten)]

        return write_input

    def _first_value(self, key: str, writes: list[Write]) -> Any:
        channel = self._with_defaults[key]
        inputs = [value for name, value in writes if name == key]
        if not inputs and key in self._message_keys:
            # A default history goes through the reducer, which makes messages of its items.
            inputs = [with_ids(channel.first_value([]), self._form)]
        return channel.first_value(inputs)

    def node(self, name: str, spec: NodeSpec) -> PregelNode:
        policies = spec.policies.over(self._blueprint.defaults)
        check = partial(self._lookout.check_result, name)
        write = self.writer(self.mapper, self._edge_writes[name], check)
        return RunnableNode(
            name,
            triggers=tuple(self._triggers[name]),
            read=spec.schema.reader,
            actions=(spec.action,),
            write=self._lookout.watching_repeats(name, write),
            routers=self._routers(name, spec.schema),
            retry=retry_policies(policies.retry),
            cache=policies.cache,
            timeout=policies.timeout,
            trace=policies.trace,
            handler=self._handler(name, spec, policies),
            metadata=spec.metadata,
        )

    def _add_join(self, sources: tuple[str, ...], end: str) -> None:
        name = join_trigger(sources, end)
        deferred = self._blueprint.nodes[end].defer
        self.joins[name] = Deferred({*sources}) if deferred else NamedBarrierValue(str, {*sources})
        self.waits[name] = sources, end
        self._triggers[end].append(name)
        for source in sources:
            self._edge_writes[source].append((name, source))

    def writer(
        self,
        mapper: WriteMapper,
        edge_writes: list[Write],
        check: Callable[[Any], None] | None = None,
    ) -> ResultWriter:
        """`check` is shown each result that is more than a dict of the mapper's keys."""
        writes, give_ids = mapper.writes, self._give_ids
        message_keys = give_ids.keys()
        keys = frozenset(() if ROOT in mapper.keys else mapper.keys)

        def write(result: Any) -> list[Write]:
            if type(result) is dict and result and keys.issuperset(result):
                if message_keys.isdisjoint(result):
                    return [*result.items(), *edge_writes]
                found: Iterable[Write] = result.items()
            else:
                found = writes(result)
                if check and result is not None:
                    check(result)
            # Ids are given before the write is stored, so that its replay gives the same ones.
            return [
                (key, give_ids[key](value) if key in give_ids else value) for key, value in found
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
            actions=(as_node(action_for(policies.error_handler, accepts=(*INJECTED, "error"))),),
            write=self.writer(self.mapper, []),
            retry=retry_policies(defaults.retry),
            timeout=defaults.timeout,
        )

    def _routers(self, source: str, schema: Schema) -> tuple[Router, ...]:
        return tuple(
            Router(
                (branch.schema or schema).reader,
                replace(branch.action, run_inline=self._is_quick(branch.action)),
                self._router_writer(source, branch),
                sees_result=branch.schema is None,
            )
            for branch in self._blueprint.branches.get(source, {}).values()
        )

    def _is_quick(self, router: Action) -> bool:
        """An untracked key is where a state keeps a client, whose `get` looks like a dict's."""
        return not self._may_hold_clients and cannot_block(router, self._fields)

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


def _ids_among(write: Any) -> Any:
    """A `DeltaChannel` may hold anything, so only what is plainly a message gets an id."""
    if type(write) is list:
        return list(map(_ids_among, write))
    return with_ids(write) if is_message(write) else write
