"""What is measured. Each workload checks every result that it is given."""

import asyncio
from statistics import median
from time import perf_counter

from benchmarks.service.graphs import prose

CLIENTS = 32
STREAMS = 10
EVENTS = 2000


async def idle():
    """Long enough for the cores to sleep, and for their caches to go cold."""
    await asyncio.sleep(0.05)


async def one_short_run(client):
    output = await client.run(await client.new_thread(), "five_steps", {"count": 0})
    assert output["count"] == 5, output


async def short_runs_a_second(client, seconds):
    return await runs_a_second(client, one_short_run, CLIENTS, seconds)


async def runs_a_second(client, one_run, at_once, seconds):
    async def work(until):
        done = 0
        while perf_counter() < until:
            await one_run(client)
            done += 1
        return done

    began = perf_counter()
    counts = await asyncio.gather(*(work(began + seconds) for _ in range(at_once)))
    return sum(counts) / (perf_counter() - began)


async def events_a_second(client):
    async def follow(thread):
        batches = client.stream(thread, "events", {"count": EVENTS}, "custom")
        numbers = [event["number"] async for batch in batches for event in batch]
        assert numbers == list(range(EVENTS)), f"{len(numbers)} of {EVENTS} events arrived"

    threads = [await client.new_thread() for _ in range(STREAMS)]
    began = perf_counter()
    await asyncio.gather(*map(follow, threads))
    return STREAMS * EVENTS / (perf_counter() - began)


async def seconds_to_first_event(client, samples):
    """Until the run's first `values`, not a frame that merely says that there is a run."""
    times = []
    for _ in range(samples):
        thread, states = await client.new_thread(), []
        await idle()
        began = perf_counter()
        async for batch in client.stream(thread, "five_steps", {"count": 0}, "values"):
            if not states:
                times.append(perf_counter() - began)
            states += batch
        assert [state["count"] for state in states] == list(range(6)), states
    return median(times)


async def seconds_for_late_turn(client, turns):
    """The median of a chat's last ten turns."""
    thread, times = await client.new_thread(), []
    for turn in range(turns):
        message = {"role": "user", "content": prose(turn)}
        began = perf_counter()
        output = await client.run(thread, "chat", {"messages": [message]})
        times.append(perf_counter() - began)
        assert len(output["messages"]) == 2 * turn + 2
        assert output["messages"][-2]["content"] == message["content"]
    return median(times[-10:])
