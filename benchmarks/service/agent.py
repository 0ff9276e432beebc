"""The CPU of an agent's turn: python -m benchmarks.service.agent [--baseline CHECKOUT]

Sixteen clients hold conversations of six turns through `/langgraph`, streaming `values` and
`messages-tuple`. The CPU is that of all of a server's processes. The sides take turns.
"""

import argparse
import asyncio
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import aiohttp
import uvloop

from benchmarks.service import agent_graphs, servers
from benchmarks.service.report import markdown
from tests.support.postgres import Postgres

CLIENTS, TURNS = 16, 6
QUESTION = {"role": "user", "content": "How is Oslo today?"}


async def converse(session, url):
    async with session.post(f"{url}/langgraph/threads", json={}) as response:
        thread = (await response.json())["thread_id"]
    body = {
        "assistant_id": "agent",
        "input": {"messages": [QUESTION]},
        "stream_mode": ["values", "messages-tuple"],
    }
    for _ in range(TURNS):
        async with session.post(f"{url}/langgraph/threads/{thread}/runs/stream", json=body) as run:
            text = await run.read()
        assert text.count(b"event: messages") > agent_graphs.TOKENS, text[-500:]
        assert b"event: error" not in text, text[-500:]


async def one_round(server):
    """The CPU seconds of a turn, and the turns a second."""
    async with aiohttp.ClientSession() as session:
        cpu, began = server.cpu_seconds(), perf_counter()
        await asyncio.gather(*(converse(session, server.url) for _ in range(CLIENTS)))
        turns = CLIENTS * TURNS
        return (server.cpu_seconds() - cpu) / turns, turns / (perf_counter() - began)


async def langchain_alone(turns=200):
    """The CPU seconds that a first turn's model and tools take with no graph."""
    model, began = agent_graphs.InstantModel(), process_time()
    for _ in range(turns):
        asked = await model.ainvoke([QUESTION], stream=True)
        tools = (agent_graphs.weather, agent_graphs.news)
        results = [await it.ainvoke(call) for it, call in zip(tools, asked.tool_calls, strict=True)]
        await model.ainvoke([QUESTION, asked, *results], stream=True)
    return (process_time() - began) / turns


async def measure(running, rounds):
    samples = defaultdict(list)
    for _ in range(rounds + 1):
        for name, server in running.items():
            samples[name].append(await one_round(server))
    # The first round warms a server up.
    return {name: list(map(median, zip(*it[1:], strict=True))) for name, it in samples.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--baseline", type=Path, nargs="+", default=[], help="other checkouts")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sides = {checkout.name: servers.from_checkout(checkout) for checkout in options.baseline}
    with ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(Postgres(durable=True)) if options.postgres else None
        running = {}
        for name, env in (sides | {"Stepwire": {}}).items():
            launch = servers.stepwire(root, postgres)
            launch.env |= env
            launch.source, launch.graphs = Path(agent_graphs.__file__), ("agent",)
            running[name] = stack.enter_context(launch.start())
        results = uvloop.run(measure(running, options.rounds))
    rows = [[name, f"{cpu * 1e3:.1f}", f"{rate:.0f}"] for name, (cpu, rate) in results.items()]
    rows.append(["LangChain's model and tools", f"{uvloop.run(langchain_alone()) * 1e3:.1f}", ""])
    print(markdown(["", "CPU for a turn (ms)", "Turns a second"], rows))


if __name__ == "__main__":
    main()
