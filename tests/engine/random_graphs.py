"""Seeded random graphs, described as data. `graph_builder` builds them on any engine."""

from dataclasses import dataclass, field
from random import Random

FEATURES = (
    "parallel cycles joins defer sends commands subgraphs parent interrupts breakpoints failures "
    "retries handlers drains tasks overwrites models tools gathers values"
)


@dataclass
class Node:
    name: str
    subgraph: "Graph | None" = None
    called: bool = False
    """Its subgraph is called from a function, and is not the node itself."""
    writes: tuple = ()
    questions: int = 0
    gathers: bool = False
    """It asks its questions at once, on threads or coroutines."""
    chats: bool = False
    requests: tuple = ()
    """The tools that its model calls."""
    tools: tuple = ()
    """It is a `ToolNode`, and these are the requests of the node before it."""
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
        nodes += [self.tools_after(node, above) for node in nodes if self.wants_tools(node)]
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
        keys += ["value"] if "values" in self.features else []
        node = Node(name, writes=tuple(key for key in keys if random.random() < 0.7))
        if len(name) < 3 and self.uses("subgraphs", 0.35):
            node.subgraph = self.graph(name, later or ["__end__"])
            node.subgraph.checkpointer = random.choice([None, None, None, True, False])
            node.called = random.random() < 0.5
        node.questions = random.randint(1, 2) if self.uses("interrupts", 0.3) else 0
        if self.uses("gathers", 0.05):
            node.questions, node.gathers = random.randint(2, 3), True
        node.chats = self.uses("models", 0.5)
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

    def wants_tools(self, node):
        return (node.called or not node.subgraph) and self.uses("tools", 0.35)

    def tools_after(self, agent, above):
        """A `ToolNode` that comes between a node and its exit."""
        random, kinds = self.random, ["look", "look", "note", "misuse", "invent"]
        kinds += ["ask"] * 2 if "interrupts" in self.features else []
        kinds += ["delegate"] * 3 if "subgraphs" in self.features and len(agent.name) < 3 else []
        kinds += ["hand_up"] * 3 if above and "parent" in self.features else []
        calls = random.choices(kinds, k=random.choice([1, 1, 1, 2, 3]))
        node = Node(f"{agent.name}t", tools=tuple(calls))
        if "delegate" in node.tools:
            node.subgraph, node.called = self.graph(node.name), True
        if "hand_up" in node.tools:
            node.to_parent = random.choice(above)
        node.exit = {"goto": "router", "goto send": "send"}.get(agent.exit, agent.exit)
        node.targets = agent.targets
        agent.exit, agent.targets = "tools", [node.name]
        agent.chats, agent.requests = True, node.tools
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
