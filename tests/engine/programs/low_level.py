"""Channels, and graphs made with `Pregel` itself."""

import operator
from typing import Annotated

from typing_extensions import TypedDict

from stepwire import (
    MISSING,
    START,
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EmptyChannelError,
    EphemeralValue,
    InMemorySaver,
    LastValue,
    NamedBarrierValue,
    NodeBuilder,
    Overwrite,
    Pregel,
    StateGraph,
    Topic,
    UntrackedValue,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, history

MODES = ["values", "updates", "tasks", "checkpoints"]


def extend(total, writes):
    return [*total, *(item for write in writes for item in write)]


def doubling(source, *targets):
    return NodeBuilder().subscribe_only(source).do(lambda value: value * 2).write_to(*targets)


def try_single_channels():
    graph = Pregel(
        nodes={"one": doubling("a", "b"), "two": doubling("b", "c")},
        channels={"a": EphemeralValue(str), "b": LastValue(str), "c": LastValue(str)},
        input_channels="a",
        output_channels="c",
        checkpointer=InMemorySaver(),
    )
    yield graph.invoke("x", THREAD), list(graph.stream("y", THREAD))
    yield list(graph.stream("z", THREAD, stream_mode=MODES)), history(graph)
    yield graph.get_input_jsonschema(), graph.get_output_jsonschema()
    graph.update_state(THREAD, "edit", "one")
    yield graph.get_state(THREAD), graph.invoke(None, THREAD)


def try_topics_and_aggregates():
    for channel in (
        Topic(str),
        Topic(str, accumulate=True),
        BinaryOperatorAggregate(str, lambda old, new: f"{old}|{new}"),
        AnyValue(str),
    ):
        second = NodeBuilder().subscribe_to("b").do(lambda values: values["b"] * 2).write_to("c")
        graph = Pregel(
            nodes={"one": doubling("a", "b", "c"), "two": second},
            channels={"a": EphemeralValue(str), "b": EphemeralValue(str), "c": channel},
            input_channels=["a"],
            output_channels=["c"],
        )
        yield graph.invoke({"a": "x"}), list(graph.stream({"a": "x"}, stream_mode=MODES))
    yield attempt(graph.invoke, {"other": 1}), attempt(graph.invoke, "x")
    yield graph.get_input_jsonschema(), graph.get_output_jsonschema()


def try_node_builder():
    node = NodeBuilder().subscribe_to("go", read=False).read_from("a").meta("tag", key=1)
    node = node.do(lambda values: values["a"]).do(lambda a: a + 1).write_to(b=lambda n: -n, c=7)
    graph = Pregel(
        nodes={"node": node, "copy": NodeBuilder().subscribe_only("b").write_to("d")},
        channels={name: LastValue(int) for name in ("go", "a", "b", "c", "d")},
        input_channels=["go", "a"],
        output_channels=["b", "c", "d"],
    )
    yield graph.invoke({"a": 1}), list(graph.stream({"go": 0, "a": 1}, stream_mode=MODES))


def try_cycle_and_bad_wiring():
    def build(node, **changes):
        keys = {"input_channels": "a", "output_channels": "a"} | changes
        return Pregel(nodes={"node": node}, channels={"a": LastValue(int)}, **keys)

    yield attempt(build(doubling("a", "a")).invoke, 1, {"recursion_limit": 4})
    yield attempt(build, doubling("b", "a")), attempt(build, doubling("a", "a"), input_channels="b")


def try_channels_by_themselves():
    for declared, batches in [
        (LastValue(int), [[], [1], [], [2, 3]]),
        (AnyValue(int), [[1, 1], [], []]),
        (EphemeralValue(int), [[1], [], [1, 2]]),
        (EphemeralValue(int, guard=False), [[1, 2]]),
        (UntrackedValue(int), [[1], [], [1, 2]]),
        (Topic(int), [[1, [2, 3]], [], [], [4]]),
        (Topic(int, accumulate=True), [[1], [], [[2, 1]]]),
        (BinaryOperatorAggregate(int, operator.add), [[], [1, 2], [Overwrite(9)], [1]]),
        (DeltaChannel(extend, list), [[], [[1], [2]], [Overwrite([9])], [[1]]]),
        (NamedBarrierValue(str, {"a", "b"}), [["a"], ["a"], ["b"], ["c"]]),
    ]:
        channel = declared.from_checkpoint(MISSING)
        yield type(channel).__name__, attempt(channel.get), channel.is_available()
        for batch in batches:
            yield batch, attempt(channel.update, batch), attempt(channel.copy().get)
        yield channel.consume(), channel.is_available(), str(channel.ValueType), declared == channel
    yield (
        Topic(int, True).accumulate,
        EphemeralValue(int).guard,
        NamedBarrierValue(str, {"a"}).names,
    )


def try_channels_in_a_state():
    class Kinds(TypedDict):
        brief: Annotated[int, EphemeralValue]
        scratch: Annotated[int, UntrackedValue]
        any: Annotated[int, AnyValue]
        topic: Annotated[list, Topic(int)]
        kept: Annotated[list, Topic(int, accumulate=True)]
        batched: Annotated[list, DeltaChannel(extend)]

    update = {"brief": 1, "scratch": 2, "any": 3, "topic": 4, "kept": [5, 6], "batched": [7]}
    builder = chain(
        StateGraph(Kinds), a=lambda s: update, b=lambda s: {"kept": len(s)}, c=lambda s: {}
    )
    graph = builder.compile(InMemorySaver())
    for _ in range(2):
        yield list(graph.stream({"any": 0}, THREAD, stream_mode=["values", "updates"]))
    yield [(state.values, state.tasks) for state in history(graph)]


def try_channel_of_your_own():
    class Highest(BaseChannel):
        def __init__(self, typ, key=""):
            super().__init__(typ, key)
            self.value = MISSING

        ValueType = UpdateType = int

        def from_checkpoint(self, checkpoint):
            channel = Highest(self.typ, self.key)
            channel.value = checkpoint
            return channel

        def get(self):
            if self.value is MISSING:
                raise EmptyChannelError
            return self.value

        def update(self, values):
            if values:
                self.value = max(*values, 0 if self.value is MISSING else self.value)
            return bool(values)

    class Scores(TypedDict):
        best: Annotated[int, Highest]

    builder = chain(StateGraph(Scores), a=lambda s: {"best": 5}, b=lambda s: {"best": 2})
    graph = builder.compile(InMemorySaver())
    yield graph.invoke({"best": 1}, THREAD), graph.invoke({"best": 3}, THREAD), history(graph)


def try_overwrites():
    forms = [Overwrite(["o"]), {"__overwrite__": ["o"]}, {"type": "__overwrite__", "value": ["o"]}]
    for writes in [*([["a"], form, ["c"]] for form in forms), forms[:2]]:
        builder = StateGraph(Log)
        for index, write in enumerate(writes):
            builder.add_node(f"n{index}", lambda s, w=write: {"log": w}).add_edge(
                START, f"n{index}"
            )
        yield attempt(builder.compile().invoke, {"log": ["input"]})
    graph = chain(StateGraph(Log), a=lambda s: {"x": Overwrite(1)}).compile(InMemorySaver())
    yield graph.invoke({"log": ["a"]}, THREAD), graph.invoke({"log": Overwrite(["b"])}, THREAD)
    yield Overwrite(1).type
