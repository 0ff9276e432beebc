"""Seeded random graphs, described as data and built on either engine.

A node's result depends on nothing but its name, its input and its answers, and the reducers are
sensitive to order. So a task that is lost, repeated or reordered shows in the final state.
"""

import operator
import zlib
from collections import Counter
from dataclasses import dataclass, field
from random import Random
from typing import Annotated, TypedDict

FEATURES = (
    "parallel cycles joins defer sends commands subgraphs parent interrupts breakpoints failures "
    "retries handlers drains tasks overwrites"
)


def recent(old, new):
    return (old + new)[-5:]


def mix(old, new):
    return (old * 31 + new) % 9973


class State(TypedDict, total=False):
    log: Annotated[list, recent]
    hash: Annotated[int, mix]
    total: Annotated[int, operator.add]
    last: str


class Flaky(Exception):
    pass


@dataclass
class Node:
    name: str
    subgraph: "Graph | None" = None
    called: bool = False
    """Its subgraph is called from a function, and is not the node itself."""
    writes: tuple = ()
    questions: int = 0
    failures: int = 0
    attempts: int = 1
    handled: bool = False
    drains: bool = False
    defer: bool = False
    calls: int = 0
    overwrites: bool = False
    to_parent: str | None = None
    exit: str = "edges"
    targets: list = field(default_factory=list)


@dataclass
class Graph:
    nodes: list
    entries: list
    joins: list
    before: list
    after: list
    checkpointer: bool | None = None

    def walk(self):
        yield self
        for node in self.nodes:
            if node.subgraph:
                yield from node.subgraph.walk()


class Designer:
    """Draws graphs that use some of the features."""

    def __init__(self, random: Random, features):
        self.random = random
        self.features = features

    def uses(self, feature, chance):
        return feature in self.features and self.random.random() < chance

    def graph(self, prefix="", above=()):
        random = self.random
        names = [prefix + letter for letter in "abcdef"[: random.randint(1, 3 if prefix else 6)]]
        random.shuffle(names)
        nodes = [self.node(name, names, above) for name in names]
        joins = []
        if len(names) > 2 and self.uses("joins", 0.8):
            *sources, end = sorted(random.sample(names, 3), key=names.index)
            joins.append((sources, end))
        return Graph(
            nodes,
            entries=names[: random.randint(1, 3) if "parallel" in self.features else 1],
            joins=joins,
            before=[name for name in names if self.uses("breakpoints", 0.2)],
            after=[name for name in names if self.uses("breakpoints", 0.2)],
        )

    def node(self, name, names, above):
        random, later = self.random, names[names.index(name) + 1 :]
        keys = ["log", "hash", "total"] + ([] if "parallel" in self.features else ["last"])
        node = Node(name, writes=tuple(key for key in keys if random.random() < 0.7))
        if len(name) < 3 and self.uses("subgraphs", 0.35):
            node.subgraph = self.graph(name, later or ["__end__"])
            node.subgraph.checkpointer = random.choice([None, None, None, True, False])
            node.called = random.random() < 0.5
        node.questions = random.randint(1, 2) if self.uses("interrupts", 0.3) else 0
        node.failures = random.randint(1, 2) if self.uses("failures", 0.25) else 0
        if self.uses("retries", 0.3):
            node.failures, node.attempts = node.failures or 1, 2
        if self.uses("handlers", 0.3):
            node.failures, node.handled = node.attempts, True
        node.drains = self.uses("drains", 0.3)
        node.defer = self.uses("defer", 0.3)
        node.calls = random.randint(1, 2) if self.uses("tasks", 0.3) else 0
        node.overwrites = self.uses("overwrites", 0.15)
        node.to_parent = random.choice(above) if above and self.uses("parent", 0.3) else None
        self.add_exit(node, names, later)
        return node

    def add_exit(self, node, names, later):
        exits = ["edges", "edges", "router", "mapped router"]
        exits += ["send"] * 2 if "sends" in self.features and later else []
        if "commands" in self.features and (node.called or not node.subgraph):
            exits += ["goto", "goto send"] if later else ["goto"]
        node.exit = self.random.choice(exits)
        width = self.random.randint(1, 2) if "parallel" in self.features else 1
        pool = later or ["__end__"]
        if node.exit == "edges":
            node.targets = self.random.sample(pool[:3], min(width, len(pool[:3])))
        elif "send" in node.exit:
            node.targets = [self.random.choices(later, k=k) for k in (width, 2 * width - 1, 0)]
        else:
            back = names if "cycles" in self.features else []
            pools = (pool, pool, pool + back)
            node.targets = [self.random.choices(choices, k=width) for choices in pools]


def digest(*parts):
    return zlib.crc32(repr(parts).encode()) % 9973


def fingerprint(name, state):
    return digest(name, sorted(state.items()))


class Builder:
    """Builds a description on one engine, and is the world that its nodes act on."""

    def __init__(self, engine, *, is_async):
        self.engine = engine
        self.is_async = is_async
        self.failed = Counter()
        self.drained = set()
        self.control = None

    async def pause(self):
        """Where an async node lets others run. A test may override it."""

    def build(self, graph, checkpointer):
        builder = self.engine.StateGraph(State)
        for node in graph.nodes:
            builder.add_node(node.name, self.action(node), defer=node.defer, **self.policies(node))
        for name in graph.entries:
            builder.add_edge("__start__", name)
        for node in graph.nodes:
            self.add_exit(builder, node)
        for sources, end in graph.joins:
            builder.add_edge(sources, end)
        return builder.compile(
            checkpointer, interrupt_before=graph.before, interrupt_after=graph.after
        )

    def policies(self, node):
        policies = {}
        if node.attempts > 1:
            policies["retry_policy"] = self.engine.RetryPolicy(
                initial_interval=0, max_attempts=node.attempts, jitter=False, retry_on=Flaky
            )
        if node.handled:

            def handler(state, error):
                return {"log": [f"handled {error.node}"]}

            handler.__annotations__["error"] = self.engine.NodeError
            policies["error_handler"] = handler
        return policies

    def add_exit(self, builder, node):
        if node.exit == "edges":
            for target in node.targets:
                builder.add_edge(node.name, target)
        elif node.exit == "mapped router":
            ends = {target.upper(): target for choice in node.targets for target in choice}
            builder.add_conditional_edges(
                node.name, lambda state: [end.upper() for end in self.choose(node, state)], ends
            )
        elif not node.exit.startswith("goto"):
            builder.add_conditional_edges(node.name, lambda state: self.choose(node, state))

    def choose(self, node, state):
        mark = fingerprint(node.name, state)
        targets = node.targets[mark % len(node.targets)]
        if "send" not in node.exit:
            return targets
        return [
            self.engine.Send(target, {"log": [f"sent {index}"], "hash": mark})
            for index, target in enumerate(targets)
        ]

    def action(self, node):
        inner = node.subgraph and self.build(node.subgraph, node.subgraph.checkpointer)
        if inner and not node.called:
            return inner
        return self.async_action(node, inner) if self.is_async else self.sync_action(node, inner)

    def sync_action(self, node, inner):
        def work(mark):
            return digest(mark)

        call = self.engine.task(work)

        def calling(state):
            return body(state, [inner.invoke(state).get("hash")])

        def body(state, found=()):
            mark = fingerprint(node.name, state)
            results = [call(mark + index).result() for index in range(node.calls)]
            return self.finish(node, state, [*found, *results])

        return calling if inner else body

    def async_action(self, node, inner):
        async def work(mark):
            await self.pause()
            return digest(mark)

        call = self.engine.task(work)

        async def calling(state):
            return await body(state, [(await inner.ainvoke(state)).get("hash")])

        async def plain(state):
            return await body(state, [])

        async def body(state, found):
            await self.pause()
            mark = fingerprint(node.name, state)
            results = [await call(mark + index) for index in range(node.calls)]
            return self.finish(node, state, [*found, *results])

        return calling if inner else plain

    def finish(self, node, state, found):
        engine, mark = self.engine, fingerprint(node.name, state)
        engine.get_stream_writer()({"at": node.name, "mark": mark})
        answers = [engine.interrupt(f"{node.name}{mark}?{n}") for n in range(node.questions)]
        if node.handled or self.failed[node.name, mark] < node.failures:
            self.failed[node.name, mark] += 1
            raise Flaky(node.name)
        if node.drains and self.control and (node.name, mark) not in self.drained:
            self.drained.add((node.name, mark))
            self.control.request_drain("test")
        mark = digest(mark, found, answers)
        values = {"log": [f"{node.name}{mark}"], "hash": mark, "total": 1, "last": node.name}
        if node.overwrites:
            values["log"] = engine.Overwrite(values["log"])
        update = {key: values[key] for key in node.writes} or None
        if node.to_parent and mark % 2:
            return engine.Command(graph=engine.Command.PARENT, update=update, goto=node.to_parent)
        if node.exit.startswith("goto"):
            return engine.Command(update=update, goto=self.choose(node, state))
        return update
