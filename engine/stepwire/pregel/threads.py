"""Finds what a config addresses between runs: a thread, and a graph or subgraph on it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import ID_SEPARATOR, NS_SEPARATOR, Config
from stepwire.pregel.options import lasting_ns, merge_configs
from stepwire.scheduling import Scheduler
from stepwire.spec.graph import GraphSpec
from stepwire.tracebacks import refusal


class Address(NamedTuple):
    graph: GraphSpec
    thread: ThreadReader
    config: Config

    @property
    def ns(self) -> str:
        ns = self.config["configurable"].get("checkpoint_ns") or ""
        return lasting_ns(ns) if self.graph.checkpointer is True else ns

    @property
    def checkpoint_id(self) -> str | None:
        """None stands for the namespace's latest."""
        return self.config["configurable"].get("checkpoint_id") or None


def locate(root: GraphSpec, config: Config, scheduler: Scheduler) -> Address:
    if not isinstance(root.checkpointer, BaseCheckpointSaver):
        raise ValueError("No checkpointer set: pass one to compile() to keep a thread's state.")
    config = merge_configs(root.config, config)
    given = config["configurable"]
    if given.get("thread_id") is None:
        raise ValueError('The config names no thread: pass {"configurable": {"thread_id": …}}.')
    graph = root
    for part in (given.get("checkpoint_ns") or "").split(NS_SEPARATOR):
        if part and not part.isdigit():
            below = graph.below(part.partition(ID_SEPARATOR)[0])
            if below is None:
                raise refusal(ValueError(f"Subgraph {part!r} not found in {graph.name!r}."))
            graph = replace(below, store=root.store)
    return Address(
        graph, ThreadReader(root.checkpointer, str(given["thread_id"]), scheduler), config
    )
