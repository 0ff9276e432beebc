"""Stream transformers."""

import asyncio

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from stepwire import (
    CheckpointsTransformer,
    CustomTransformer,
    DebugTransformer,
    InMemorySaver,
    MessagesState,
    Send,
    StateGraph,
    StreamChannel,
    StreamTransformer,
    TasksTransformer,
    ToolCallTransformer,
    ToolNode,
    ToolRuntime,
    UpdatesTransformer,
    entrypoint,
    get_stream_writer,
    task,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, listed, logs


class Notes(StreamTransformer):
    """Moves custom events to a channel, and ends that with how the run ended."""

    required_stream_modes = ("custom",)

    def init(self):
        self.notes = StreamChannel("notes")
        return {"notes": self.notes, "plain": 1}

    def process(self, event):
        if event["method"] == "custom":
            self.notes.push((len(self.scope), event["params"]["data"]))
        return event["method"] != "custom"

    def finalize(self):
        self.notes.push("ended")

    def fail(self, err):
        self.notes.push("failed")


def writes(state):
    get_stream_writer()("note")
    return {"log": ["wrote"]}


def writer(**options):
    return chain(StateGraph(Log), writes=writes, last=logs("last")).compile(**options)


def v3(graph, *transformers, input=None, config=None):
    return graph.stream_events(input or {"x": 1}, config, version="v3", transformers=transformers)


def av3(graph, *transformers, input=None):
    return graph.astream_events(input or {"x": 1}, version="v3", transformers=transformers)


def brief(events):
    return [(event["seq"], event["method"], event["params"]["data"]) for event in events]


async def try_on_compile_and_on_the_call():
    yield brief(v3(writer(transformers=[Notes])))
    yield brief(await listed(await av3(writer(), Notes)))
    run = v3(writer(transformers=[Notes]), UpdatesTransformer)
    yield sorted(run.extensions), run.extensions["plain"], hasattr(run, "notes")
    yield list(run.interleave("notes", "updates", "values"))
    run = await av3(writer(), Notes)
    yield await asyncio.gather(*map(listed, run.extensions["notes"].atee()))


def try_the_built_in_ones():
    yield list(v3(writer(), CustomTransformer).custom)
    yield list(v3(writer(), UpdatesTransformer).updates)
    yield [item["name"] for item in v3(writer(), TasksTransformer).tasks]
    yield [item["type"] for item in v3(writer(), DebugTransformer).debug]
    run = v3(writer(checkpointer=InMemorySaver()), CheckpointsTransformer, config=THREAD)
    yield [item["next"] for item in run.checkpoints]
    yield brief(v3(writer(), TasksTransformer, UpdatesTransformer))


def try_subgraphs_sends_and_tasks():
    builder = StateGraph(Log).add_node("sub", writer())
    graph = builder.set_conditional_entry_point(lambda state: [Send("sub", state)]).compile()
    yield list(v3(graph, Notes).extensions["notes"])
    yield list(v3(graph, CustomTransformer).custom)
    yield [list(child.extensions["notes"]) for child in v3(graph, Notes).subgraphs]

    @entrypoint()
    def main(state):
        return task(writes)(state).result()

    yield list(v3(main, Notes).extensions["notes"])


def try_a_run_inside_a_node():
    def node(state):
        return {"log": list(v3(writer(), CustomTransformer).custom)}

    yield chain(StateGraph(Log), node=node).compile().invoke({})


async def try_tool_calls():
    def count(to: int, runtime: ToolRuntime):
        """Count."""
        for number in range(to):
            runtime.emit_output_delta(number)
        return str(1 / to)

    node = ToolNode([count], handle_tool_errors=True)
    graph = chain(StateGraph(MessagesState), tools=node).compile()
    for to in (2, 0):
        call = {"name": "count", "args": {"to": to}, "id": "1"}
        input = {"messages": [AIMessage("", tool_calls=[call])]}
        for it in v3(graph, ToolCallTransformer, input=input).tool_calls:
            yield it.tool_name, it.input, list(it), it.output, it.error, it.completed
        async for it in (await av3(graph, ToolCallTransformer, input=input)).tool_calls:
            yield await listed(it), it.output


def try_an_edit_before_the_built_in_projections():
    class Shouts(StreamTransformer):
        before_builtins = True

        def init(self):
            return {}

        def process(self, event):
            params = event["params"]
            if event["method"] == "values":
                params["data"] = {"x": 0}
            elif event["method"] == "messages":
                delta, block = params["data"][0].get("delta"), params["data"][0].get("content")
                for part in filter(None, (delta, block)):
                    part["text"] = part["text"].upper()
            return True

    def speak(state):
        GenericFakeChatModel(messages=iter(["a b"])).invoke("x")

    run = v3(chain(StateGraph(Log), speak=speak).compile(), Shouts)
    for name, item in run.interleave("values", "messages"):
        yield item if name == "values" else (list(item.text), str(item.output.text))


async def try_async_work():
    class Later(Notes):
        async def aprocess(self, event):
            if event["method"] == "custom":
                self.schedule(self.note())
                self.schedule(self.divide())
            return True

        async def note(self):
            for _ in range(50):
                await asyncio.sleep(0)
            self.notes.push("later")

        async def divide(self):
            return 1 / 0

    yield await listed((await av3(writer(), Later)).extensions["notes"])
    yield attempt(v3, writer(), Later)


def try_failures():
    class Breaks(Notes):
        def process(self, event):
            raise KeyError

    class NoDict(Notes):
        def init(self):
            return []

    failing = chain(StateGraph(Log), writes=writes, fails=lambda _: 1 / 0).compile()
    for run in (v3(failing, Notes), v3(writer(), Breaks)):
        seen = []
        yield attempt(seen.extend, run.extensions["notes"]), seen
    for transformers in ([Notes, Notes], [Notes()], [NoDict]):
        yield attempt(v3, writer(), *transformers)
