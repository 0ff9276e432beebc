"""Finds what a config addresses between runs: a thread, and a graph or subgraph on it."""

from __future__ import annotations

from typing import NamedTuple

from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import Config
from stepwire.pregel.options import lasting_ns, merge_configs
from stepwire.scheduling import Scheduler
from stepwire.spec.graph import GraphSpec
from stepwire.tracebacks import refusal


class Address(NamedTuple):
    root: GraphSpec
    thread: ThreadReader
    config: Config

    @property
    def graph(self) -> GraphSpec | None:
        """None for a subgraph that no node declares."""
        return self.root.at(self.config["configurable"].get("checkpoint_ns") or "")

    @property
    def ns(self) -> str:
        ns, graph = self.config["configurable"].get("checkpoint_ns") or "", self.graph
        return lasting_ns(ns) if graph and graph.checkpointer is True else ns

    @property
    def checkpoint_id(self) -> str | None:
        """None stands for the namespace's latest."""
        return self.config["configurable"].get("checkpoint_id") or None

    def no_such_subgraph(self) -> ValueError:
        return refusal(ValueError(f"Subgraph {self.ns!r} not found in {self.root.name!r}."))


def locate(root: GraphSpec, config: Config, scheduler: Scheduler) -> Address:
    if not isinstance(root.checkpointer, BaseCheckpointSaver):
        raise ValueError("No checkpointer set: pass one to compile() to keep a thread's state.")
    config = merge_configs(root.config, config)
    given = config["configurable"]
    if given.get("thread_id") is None:
        raise ValueError('The config names no thread: pass {"configurable": {"thread_id": …}}.')
    return Address(
        root, ThreadReader(root.checkpointer, str(given["thread_id"]), scheduler), config
    )
