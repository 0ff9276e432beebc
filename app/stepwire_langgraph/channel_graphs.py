"""Converts a graph that is only nodes and channels: a bare `Pregel`, or an `@entrypoint`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from stepwire import END, BaseChannel, Pregel
from stepwire.codec import declare_types
from stepwire.constants import PREVIOUS, SENDS, Write
from stepwire.graph.nodes import RunnableNode
from stepwire.graph.schemas import Managed
from stepwire.policies import retry_policies
from stepwire.spec.nodes import ResultWriter, select
from stepwire_langgraph import private
from stepwire_langgraph.channels import giving_ids, our_channel
from stepwire_langgraph.nodes import AnyGraph, NodeConverter
from stepwire_langgraph.values import our_writes


def convert_channel_graph(graph: AnyGraph, nodes: NodeConverter) -> Pregel:
    keys = {key: our_channel(key, it) for key, it in graph.channels.items() if key != private.SENDS}
    channels = {key: item for key, item in keys.items() if isinstance(item, BaseChannel)}
    declare_types(*(channel.typ for channel in channels.values()))
    shown = graph.stream_channels or list(channels)
    converted = Pregel(
        nodes={name: _node(name, node, channels, nodes) for name, node in graph.nodes.items()},
        channels=channels,
        input_channels=graph.input_channels,
        output_channels=graph.output_channels,
        stream_channels=shown,
        message_form="langchain",
    )
    converted.spec.tables.managed = {
        key: item.compute for key, item in keys.items() if isinstance(item, Managed)
    }
    for name, ours in converted.spec.nodes.items():
        nodes.complete(ours, graph.nodes[name])
        ours.write = giving_ids(ours.write, graph.channels)
    return converted


def _node(
    name: str, node: private.PregelNode, channels: Collection[str], nodes: NodeConverter
) -> RunnableNode:
    has_handler = private.setting(node, "error_handler_node")
    if has_handler or not all(type(it) is private.ChannelWrite for it in node.writers):
        raise private.unsupported(f"its node {name!r} has a writer or a handler of its own")
    entries = [entry for writer in node.writers for entry in vars(writer)["writes"]]
    named = [entry.channel for entry in entries if isinstance(entry, private.ChannelWriteEntry)]
    read, mapper, policies = select(node.channels), node.mapper, nodes.policies(name, node)
    return RunnableNode(
        name,
        triggers=tuple(node.triggers),
        read=read if mapper is None else lambda values: mapper(read(values)),
        actions=(),
        write=_writer(node, channels),
        retry=retry_policies(policies.retry),
        cache=policies.cache,
        timeout=policies.timeout,
        metadata=node.metadata or {},
        writes_to=tuple(channel for channel in named if channel in channels),
        is_entrypoint=named == [END, PREVIOUS],
    )


def _writer(node: private.PregelNode, channels: Collection[str]) -> ResultWriter:
    writers = list(node.writers)

    def write(result: Any) -> list[Write]:
        made: list[Write] = []
        for writer in writers:
            writer.invoke(result, {"configurable": {private.SEND: made.extend}})
        return [item for item in our_writes(made) if item[0] in channels or item[0] == SENDS]

    return write
