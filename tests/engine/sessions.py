"""A seeded series of calls on a random graph, and all that a caller can see of them."""

from dataclasses import dataclass
from random import Random

from tests.engine.event_order import IN_ORDER_OF_ARRIVAL, Event, by_step
from tests.engine.graph_builder import Builder, Flaky, answer_to
from tests.engine.observing import plain, unordered, without
from tests.engine.random_graphs import FEATURES, Designer, Graph

MODES = ["values", "updates", "custom", "checkpoints", "tasks", "debug", "messages", "tools"]
CONCURRENT = {"parallel", "joins", "defer", "parent"}
INPUT = {"log": ["input"], "hash": 1}
_AGENTS = [{"tools", "subgraphs", "parent"}, {"tools", "subgraphs", "interrupts"}]
_MOST_RESUMES = 6
_MOST_RESUMES_EVER = 200


@dataclass
class Scenario:
    seed: int
    features: frozenset
    graph: Graph
    is_async: bool
    durability: str | None
    """None means no checkpointer."""
    version: str
    subgraph_events: bool
    sequel: str

    @property
    def nodes(self):
        return [node for graph in self.graph.walk() for node in graph.nodes]

    @property
    def is_concurrent(self):
        return not self.features.isdisjoint(CONCURRENT)

    @property
    def has_concurrent_calls(self):
        return any(len(node.tools) > 1 for node in self.nodes)

    @property
    def pauses_side_by_side(self):
        """Whether one part of a node may pause while another runs."""
        return any(
            node.gathers or (len(node.tools) > 1 and {"ask", "delegate"} & {*node.tools})
            for node in self.nodes
        )

    @property
    def is_racy(self):
        """Whether timing decides how far the siblings of a task that stops short have got."""
        fails = any(node.failures >= node.attempts and not node.handled for node in self.nodes)
        pairs = [{"drains", "subgraphs"}, {"handlers", "interrupts"}, {"handlers", "subgraphs"}]
        stops_short = fails or any(pair <= self.features for pair in pairs)
        return self.pauses_side_by_side or (self.is_concurrent and stops_short)

    @classmethod
    def draw(cls, seed, restrict=lambda features: features):
        random = Random(seed)
        chosen = {name for name in FEATURES.split() if random.random() < 0.35}
        if seed % 2:
            chosen |= {"parallel"}
        elif seed % 8 == 0:  # By chance alone, a handoff or a graph in a tool would be very rare.
            chosen = chosen - CONCURRENT - {"handlers"} | random.choice(_AGENTS)
        features = frozenset(restrict(chosen))
        return cls(
            seed,
            features,
            Designer(random, features).graph(),
            is_async=random.random() < 0.5,
            durability=random.choice([None, "sync", "sync", "async", "async", "exit"]),
            version=random.choice(["v1", "v1", "v2"]),
            subgraph_events=random.random() < 0.7,
            sequel=random.choice(["input", "update", "replay", "fork", "update at pause"]),
        )


def answers_to(state):
    return {item.id: answer_to(item.value) for item in state.interrupts}


class Session:
    """Runs a scenario on one engine, and keeps a transcript."""

    def __init__(self, engine, scenario, saver=None):
        self.engine = engine
        self.scenario = scenario
        self.random = Random(scenario.seed)
        self.world = Builder(engine, is_async=scenario.is_async)
        saver = saver or (engine.InMemorySaver() if scenario.durability else None)
        self.graph = self.build(saver)
        self.thread = {"configurable": {"thread_id": "thread"}}
        self.transcript = {}
        # Under `exit`, LangGraph doesn't store how a resumed subgraph ended.
        self.looks_below = scenario.durability != "exit"

    def build(self, saver):
        return self.world.build(self.scenario.graph, saver)

    async def play(self):
        if await self.run_to_end(INPUT, self.thread):
            await self.sequel(self.scenario.sequel)
        return self.transcript

    async def outcome(self, input=INPUT):
        """The values with which the graph ends, however often it has to be resumed."""
        for _ in range(_MOST_RESUMES_EVER):
            error = await self.call(input, self.thread | {"recursion_limit": 50})
            if not self.can_resume_after(error):
                return plain(error)
            state = await self.method("get_state", self.thread)
            if not state.tasks:
                return plain(state.values)
            answers = answers_to(state)
            input = self.engine.Command(resume=answers) if answers else None
        return None

    def can_resume_after(self, error):
        return error is None or isinstance(error, Flaky | self.engine.GraphDrained)

    async def sequel(self, kind):
        history = await self.history(self.thread)
        past = self.random.choice(history)
        if kind == "input":
            await self.run_to_end({"log": ["again"]}, self.thread)
        elif kind == "replay" and self.scenario.durability != "exit":
            await self.run_to_end(None, past.config)
        elif kind in ("update", "fork") and not history[0].tasks:
            edited = await self.update(past.config if kind == "fork" else self.thread)
            if edited:
                await self.run_to_end(None, edited)

    async def run_to_end(self, input, config):
        """Call and resume until the graph is done. Says whether the thread can be used further."""
        for _ in range(_MOST_RESUMES):
            error = await self.call(input, config)
            if not self.scenario.durability or isinstance(error, self.engine.InvalidUpdateError):
                return False  # Writes that were rejected leave LangGraph's thread unreadable.
            state, config = await self.inspect(), self.thread
            if not self.can_resume_after(error) or not state.tasks:
                break
            answers = answers_to(state)
            if self.scenario.sequel == "update at pause" and not answers:
                await self.update(config)
                await self.inspect()
            # In a subgraph, LangGraph uses a bare answer for more than one question.
            bare = "subgraphs" not in self.scenario.features and self.random.random() < 0.5
            if len(answers) == 1 and bare:
                [answers] = answers.values()
            input = self.engine.Command(resume=answers) if answers else None
        return True

    async def call(self, input, config):
        scenario, events = self.scenario, []
        self.world.control = self.engine.RunControl()
        options = {"control": self.world.control, "version": scenario.version}
        if scenario.durability:
            options["durability"] = scenario.durability
        config = {"recursion_limit": 9, "max_concurrency": 64} | config
        try:
            if self.random.random() < 0.25:
                self.note("output", await self.method("invoke", input, config, **options))
            else:
                options |= {"stream_mode": MODES, "subgraphs": scenario.subgraph_events}
                await self.collect(events, "stream", input, config, **options)
        except Exception as error:
            self.note("error", error)
            return error
        finally:
            self.note("events", self.arrange(events))

    async def update(self, config):
        names = [node.name for node in self.scenario.graph.nodes]
        # After a join or a deferred node, LangGraph can't tell which node ran last.
        inferred = [] if self.scenario.features & {"joins", "defer"} else [None, None]
        as_node = self.random.choice([*inferred, self.random.choice(names)])
        try:
            edited = await self.method("update_state", config, {"log": ["edit"]}, as_node)
        except self.engine.InvalidUpdateError as error:
            return self.note("update", error)
        self.note("update", [as_node, edited])
        return edited

    async def inspect(self):
        state = await self.method("get_state", self.thread, subgraphs=self.looks_below)
        self.note("state", state)
        self.note("history", await self.family(self.thread))
        return await self.method("get_state", self.thread)

    async def family(self, config):
        """A history, with each snapshot's parent and the histories of its tasks' subgraphs."""
        history = await self.history(config)
        ids = [state.config["configurable"]["checkpoint_id"] for state in history]
        return [
            {
                "state": state,
                "parent": state.parent_config
                and ids.index(state.parent_config["configurable"]["checkpoint_id"]),
                "below": [
                    await self.family(task.state)
                    for task in state.tasks
                    if task.state and self.looks_below
                ],
            }
            for state in history
        ]

    async def history(self, config):
        return await self.collect([], "get_state_history", config)

    async def method(self, name, *args, **kwargs):
        if self.scenario.is_async:
            return await getattr(self.graph, f"a{name}")(*args, **kwargs)
        return getattr(self.graph, name)(*args, **kwargs)

    async def collect(self, items, name, *args, **kwargs):
        if self.scenario.is_async:
            async for item in getattr(self.graph, f"a{name}")(*args, **kwargs):
                items.append(item)
        else:
            items.extend(getattr(self.graph, name)(*args, **kwargs))
        return items

    def note(self, what, value):
        self.transcript[f"{len(self.transcript)} {what}"] = unordered(
            plain(value), IN_ORDER_OF_ARRIVAL
        )

    def arrange(self, events):
        """The events in order, or by namespace and step if tasks ran side by side."""
        scenario = self.scenario
        if scenario.durability == "exit":
            events = without(events, "parent_config")  # It names checkpoints that are never stored.
        events = [event for event in map(Event.of, events) if not event.is_handed_up]
        if scenario.is_concurrent or scenario.has_concurrent_calls:
            return by_step(events)
        return [event.shown for event in events]
