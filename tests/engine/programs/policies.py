"""Retries, timeouts, error handlers, the cache and limits."""

import asyncio

from stepwire import (
    START,
    CachePolicy,
    Command,
    GraphRecursionError,
    InMemoryCache,
    InMemorySaver,
    NodeCancelledError,
    NodeError,
    NodeTimeoutError,
    RetryPolicy,
    Send,
    StateGraph,
    TimeoutPolicy,
    interrupt,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, history, logs

QUICK = {"initial_interval": 0, "jitter": False}


def alone(node, **options):
    return StateGraph(Log).add_node("node", node, **options).add_edge(START, "node")


def fail(state):
    raise ValueError("broken")


async def hang(state):
    await asyncio.Event().wait()


async def failure(call):
    [error] = await asyncio.gather(call, return_exceptions=True)
    return error


def try_which_errors_are_retried():
    policies = [
        RetryPolicy(**QUICK),
        RetryPolicy(**QUICK, max_attempts=2, retry_on=(KeyError, OSError)),
        RetryPolicy(**QUICK, retry_on=lambda error: isinstance(error, ValueError)),
        [RetryPolicy(**QUICK, retry_on=KeyError, max_attempts=4), RetryPolicy(**QUICK)],
    ]
    for policy in policies:
        for kind in (Exception, ValueError, KeyError, ConnectionError, TimeoutError, RuntimeError):
            attempts = []

            def node(state, runtime, kind=kind, attempts=attempts):
                attempts.append(runtime.execution_info.node_attempt)
                raise kind

            yield attempt(alone(node, retry_policy=policy).compile().invoke, {}), attempts
    yield RetryPolicy()[:5], CachePolicy().ttl


def try_retry_of_a_subgraph():
    ran = []

    def flaky(state):
        ran.append("flaky")
        if len(ran) == 2:
            raise ConnectionError

    inner = chain(StateGraph(Log), a=lambda s: ran.append("a"), flaky=flaky).compile()
    graph = alone(inner, retry_policy=RetryPolicy(**QUICK)).compile(InMemorySaver())
    yield graph.invoke({"x": 1}, THREAD), ran


def try_error_handlers():
    def handler(state, error: NodeError):
        return Command(update={"log": [error.node, repr(error.error)]}, goto="after")

    builder = alone(fail, error_handler=handler).add_node("after", logs("after"))
    graph = (
        builder.add_node("skipped", logs("no")).add_edge("node", "skipped").compile(InMemorySaver())
    )
    yield list(graph.stream({}, THREAD, stream_mode=["updates", "values", "tasks"])), history(graph)
    yield attempt(alone(fail, error_handler=lambda state: 1 / 0).compile().invoke, {})
    yield (
        alone(fail)
        .set_node_defaults(error_handler=handler)
        .add_node("after", logs("after"))
        .compile()
        .invoke({})
    )


def try_handler_that_asks_or_fails():
    seen = []

    def handler(state, error: NodeError):
        seen.append(error.node)
        answer = interrupt("what now?")
        if len(seen) == 2:
            raise ConnectionError
        return {"log": [answer, "broken" in str(error.error)]}

    graph = alone(fail, error_handler=handler).compile(InMemorySaver())
    yield graph.invoke({}, THREAD), graph.get_state(THREAD).next
    yield attempt(graph.invoke, Command(resume="go"), THREAD)
    yield graph.invoke(None, THREAD), seen


def try_handler_under_send():
    builder = StateGraph(Log).add_node("node", fail, error_handler=lambda s: {"log": [s]})
    builder.set_conditional_entry_point(lambda state: [Send("node", {"x": n}) for n in range(2)])
    yield attempt(builder.compile().invoke, {})


def try_notes_and_stored_errors():
    graph = alone(fail).compile(InMemorySaver())
    error = attempt(graph.invoke, {}, THREAD)
    yield error, error.args, error.__notes__, graph.get_state(THREAD)


async def try_sibling_of_a_node_that_fails_at_once():
    async def first(state):
        raise ValueError

    async def second(state):
        return {"log": ["kept"]}

    builder = alone(first).add_node(second).add_edge(START, "second")
    graph = builder.compile(InMemorySaver())
    yield await failure(graph.ainvoke({}, THREAD)), await graph.aget_state(THREAD)


def try_cache():
    ran = []

    def node(state):
        ran.append(state["x"])
        return {"log": [state["x"]]}

    for policy in (CachePolicy(ttl=60), CachePolicy(key_func=lambda state: str(state["x"] % 2))):
        graph = alone(node, cache_policy=policy).compile(cache=InMemoryCache())
        yield [list(graph.stream({"x": x}, stream_mode=["updates", "tasks"])) for x in (1, 1, 3)]
        graph.clear_cache()
        yield graph.invoke({"x": 1}), ran
    yield alone(node, cache_policy=CachePolicy()).compile().invoke({"x": 1})


async def try_timeouts():
    for timeout in (0.01, TimeoutPolicy(idle_timeout=0.01)):
        error = await failure(alone(hang, timeout=timeout).compile().ainvoke({}))
        yield isinstance(error, NodeTimeoutError), error.node, error.kind, error.timeout
    handled = alone(hang, timeout=0.01, error_handler=lambda state: {"x": 1})
    yield await handled.compile().ainvoke({})
    graph = alone(hang).compile()
    graph.step_timeout = 0.01
    yield await failure(graph.ainvoke({}))
    yield attempt(alone, hang, timeout=0)


async def try_node_that_cancels_itself():
    async def node(state):
        raise asyncio.CancelledError

    error = await failure(alone(node).compile().ainvoke({}))
    yield isinstance(error, NodeCancelledError), error.node


def try_recursion_limit():
    graph = chain(StateGraph(Log), a=logs("a"), b=logs("b")).compile(InMemorySaver())
    yield [attempt(graph.invoke, {}, THREAD | {"recursion_limit": n}) for n in range(4)]
    endless = alone(logs("again")).add_edge("node", "node").compile(InMemorySaver())
    for input in ({}, None):
        error = attempt(endless.invoke, input, THREAD | {"recursion_limit": 3})
        yield isinstance(error, GraphRecursionError), endless.get_state(THREAD).values
