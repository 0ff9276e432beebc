"""`entrypoint` and `task`."""

import asyncio

from stepwire import (
    BaseStore,
    CachePolicy,
    Command,
    InMemoryCache,
    InMemorySaver,
    InMemoryStore,
    RetryPolicy,
    StateGraph,
    StreamWriter,
    entrypoint,
    interrupt,
    task,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, history, listed, logs

MODES = ["values", "updates", "custom", "tasks", "checkpoints"]


@task
def double(number):
    return number * 2


def try_every_mode():
    @entrypoint(checkpointer=InMemorySaver())
    def main(number, writer: StreamWriter):
        writer("begun")
        return {"sum": double(number).result() + double(number=1).result()}

    yield list(main.stream(2, THREAD, stream_mode=MODES)), history(main)
    yield main.invoke(0, THREAD, version="v2"), list(main.stream(1, THREAD, version="v2"))
    yield main.name, list(main.nodes), attempt(double, 1)


def try_falsy_inputs_and_results():
    @entrypoint()
    def echo(value):
        return task(lambda: None)().result() or value or None

    yield [(echo.invoke(value), list(echo.stream(value))) for value in (0, "", {}, [1])]
    yield attempt(echo.invoke, None)


def try_previous():
    @entrypoint(checkpointer=InMemorySaver())
    def total(number, *, previous=None):
        return entrypoint.final(value=previous, save=(previous or 0) + number)

    yield [total.invoke(number, THREAD) for number in (1, 2, 3)], total.get_state(THREAD)

    @entrypoint(checkpointer=InMemorySaver())
    def with_default(number, previous=10):
        return number + previous

    yield attempt(with_default.invoke, 1, THREAD), attempt(with_default.invoke, 1, THREAD)


def try_interrupts_between_and_inside_tasks():
    ran = []

    @task
    def review(text):
        ran.append(text)
        return interrupt(text)

    @entrypoint(checkpointer=InMemorySaver())
    def main(number):
        first = double(number).result()
        return [first, review("one").result(), interrupt("own"), review("two").result()]

    yield list(main.stream(1, THREAD, stream_mode=MODES)), main.get_state(THREAD)
    yield list(main.stream(Command(resume="a"), THREAD)), main.get_state(THREAD)
    yield main.invoke(Command(resume="b"), THREAD)
    yield main.invoke(Command(resume="c"), THREAD), ran, history(main)


def try_resuming_after_an_error():
    ran = []

    @task
    def step(name):
        ran.append(name)
        if ran == ["a", "b"]:
            raise ValueError(name)
        return name

    @entrypoint(checkpointer=InMemorySaver())
    def main(_):
        return step("a").result() + step("b").result()

    yield attempt(main.invoke, 1, THREAD), main.get_state(THREAD)
    yield list(main.stream(None, THREAD)), ran
    yield main.invoke(None, history(main)[1].config), ran


def try_catching_the_error_of_a_task():
    @task(name="named")
    def fail():
        raise KeyError("k")

    @entrypoint()
    def main(_):
        return repr(attempt(fail().result))

    yield attempt(main.invoke, 1)


def try_task_that_is_never_awaited():
    @entrypoint()
    def main(_):
        double(1)
        return "done"

    yield sorted(map(str, main.stream(1)))


def try_retries_and_the_cache():
    ran = []

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False), cache_policy=CachePolicy())
    def flaky(number):
        ran.append(number)
        if len(ran) == 1:
            raise ConnectionError
        return number

    cache = InMemoryCache()

    @entrypoint(cache=cache)
    def main(number):
        return flaky(number).result() + flaky(number).result()

    yield main.invoke(1), list(main.stream(1, stream_mode=["updates", "tasks"])), ran[:2]
    flaky.clear_cache(cache)
    ran[:] = [None]
    yield main.invoke(1), ran[:2]


def try_retry_of_the_entrypoint():
    ran = []

    @entrypoint(retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    def main(_):
        task(lambda: ran.append("task"))().result()
        if len(ran) < 2:
            raise ConnectionError
        return ran

    yield main.invoke(1)


def try_mixing_with_graphs():
    graph = chain(StateGraph(Log), a=lambda s: {"x": double(s["x"]).result()}).compile()

    @entrypoint()
    def inner(state):
        return {"x": task(graph.invoke, name="graph")(state).result()["x"]}

    @entrypoint(checkpointer=InMemorySaver(), store=InMemoryStore())
    def outer(number, store: BaseStore, config):
        store.put(("n",), "k", {"v": config["configurable"]["thread_id"]})
        return inner.invoke({"x": number}), store.get(("n",), "k").value

    yield list(outer.stream(1, THREAD, subgraphs=True))
    yield chain(StateGraph(Log), inner=inner, b=logs("b")).compile().invoke({"x": 3})


def try_injection_into_a_task():
    @task
    def informed(number, config, writer: StreamWriter):
        writer(number)
        return config["metadata"]["langgraph_node"]

    @entrypoint()
    def main(number):
        return informed(number).result()

    yield attempt(lambda: list(main.stream(1, stream_mode=["custom", "updates"])))


async def try_async_tasks():
    @task
    async def slow(number):
        await asyncio.sleep(0)
        return await double(number)

    @entrypoint(checkpointer=InMemorySaver())
    async def main(numbers):
        results = await asyncio.gather(*map(slow, numbers))
        return results, interrupt("?")

    yield sorted(map(str, await listed(main.astream([1, 2, 3], THREAD))))[1:]
    yield await main.ainvoke(Command(resume="yes"), THREAD)


def try_bad_entrypoints():
    def generator(value):
        yield value

    yield attempt(entrypoint(), generator), attempt(entrypoint(), lambda: 1)
