"""Builds a random graph on an engine, which is any namespace of LangGraph's public names.

A node's result depends on nothing but its name, its input and its answers, and the reducers are
sensitive to order. So a task that is lost, repeated or reordered shows in the final state.
"""

import asyncio
import operator
import zlib
from collections import Counter
from typing import Annotated, Any, TypedDict

from langchain_core.runnables.config import ContextThreadPoolExecutor

from tests.engine.library_values import library_value
from tests.engine.observing import plain
from tests.engine.scripted_agents import ScriptedModel, Toolbox


def recent(old, new):
    return (old + new)[-5:]


def mix(old, new):
    return (old * 31 + new) % 9973


def latest(old, new):
    return new


def state_of(engine):
    class State(TypedDict, total=False):
        log: Annotated[list, recent]
        hash: Annotated[int, mix]
        total: Annotated[int, operator.add]
        last: str
        value: Annotated[Any, latest]
        messages: Annotated[list, engine.add_messages]

    return State


class Flaky(Exception):
    pass


def answer_to(question):
    return f"re {question}"


def digest(*parts):
    return zlib.crc32(repr(parts).encode()) % 9973


def fingerprint(name, state):
    said = [(message.type, message.content) for message in state.get("messages", ())]
    return digest(name, sorted(plain(state | {"messages": said}).items()))


def has_reply(state):
    """A node whose failure is handled, or whose subgraph hands up, leaves without one."""
    return any(message.type == "ai" for message in state["messages"])


async def all_of(coroutines):
    """As `gather`, but none is left running when another raises."""
    results = await asyncio.gather(*coroutines, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


class Builder:
    """Builds a description on one engine, and is the world that its nodes act on."""

    def __init__(self, engine, *, is_async):
        self.engine = engine
        self.is_async = is_async
        self.state = state_of(engine)
        self.failed = Counter()
        self.drained = set()
        self.control = None

    async def pause(self):
        """Where an async node lets others run. A test may override it."""

    def ask(self, question):
        """A test may override it."""
        return self.engine.interrupt(question)

    def build(self, graph, checkpointer):
        builder = self.engine.StateGraph(self.state)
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
        elif node.exit == "tools":
            builder.add_conditional_edges(
                node.name, has_reply, {True: node.targets[0], False: "__end__"}
            )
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
        carried = {"value": state["value"]} if "value" in state else {}
        return [
            self.engine.Send(target, {"log": [f"sent {index}"], "hash": mark} | carried)
            for index, target in enumerate(targets)
        ]

    def action(self, node):
        inner = node.subgraph and self.build(node.subgraph, node.subgraph.checkpointer)
        if node.tools:
            return self.engine.ToolNode(Toolbox(self, inner, node.to_parent).tools())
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
            replies = [ScriptedModel.of(node, mark).invoke("Go")] if node.chats else []
            questions = self.announce(node, mark)
            if node.gathers:
                with ContextThreadPoolExecutor() as pool:
                    answers = list(pool.map(self.ask, questions))
            else:
                answers = list(map(self.ask, questions))
            return self.finish(node, state, [*found, *results, *answers], replies)

        return calling if inner else body

    def async_action(self, node, inner):
        async def work(mark):
            await self.pause()
            return digest(mark)

        call = self.engine.task(work)

        async def ask(question):
            await self.pause()
            return self.ask(question)

        async def calling(state):
            return await body(state, [(await inner.ainvoke(state)).get("hash")])

        async def alone(state):
            return await body(state, [])

        async def body(state, found):
            await self.pause()
            mark = fingerprint(node.name, state)
            results = [await call(mark + index) for index in range(node.calls)]
            replies = [await ScriptedModel.of(node, mark).ainvoke("Go")] if node.chats else []
            questions = self.announce(node, mark)
            if node.gathers:
                answers = await all_of(map(ask, questions))
            else:
                answers = list(map(self.ask, questions))
            return self.finish(node, state, [*found, *results, *answers], replies)

        return calling if inner else alone

    def announce(self, node, mark):
        """Write to the `custom` stream, and return the node's questions."""
        self.engine.get_stream_writer()({"at": node.name, "mark": mark})
        return [f"{node.name}{mark}?{number}" for number in range(node.questions)]

    def finish(self, node, state, found, replies):
        engine, mark = self.engine, fingerprint(node.name, state)
        if node.handled or self.failed[node.name, mark] < node.failures:
            self.failed[node.name, mark] += 1
            raise Flaky(node.name)
        if node.drains and self.control and (node.name, mark) not in self.drained:
            self.drained.add((node.name, mark))
            self.control.request_drain("test")
        mark = digest(mark, found)
        values = {"log": [f"{node.name}{mark}"], "hash": mark, "total": 1, "last": node.name}
        values |= {"value": library_value(mark), "messages": replies}
        if node.overwrites:
            values["log"] = engine.Overwrite(values["log"])
        keys = (*node.writes, "messages") if replies else node.writes
        update = {key: values[key] for key in keys} or None
        if node.to_parent and mark % 2:
            for reply in replies:
                reply.name = "hand_up"  # As that tool's answer is, so that its event can be told.
            return engine.Command(graph=engine.Command.PARENT, update=update, goto=node.to_parent)
        if node.exit.startswith("goto"):
            return engine.Command(update=update, goto=self.choose(node, state))
        return update
