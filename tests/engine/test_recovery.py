"""Properties of random graphs: neither a stop nor the order of tasks changes the result."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from random import Random

import pytest

import stepwire
from tests.engine.graph_builder import Flaky
from tests.engine.observing import first_difference
from tests.engine.savers import RecordingSaver
from tests.engine.sessions import INPUT, Scenario, Session

SEEDS = range(*map(int, os.environ.get("STEPWIRE_SEEDS", "0:150").split(":")))


@pytest.fixture
def new_session():
    return partial(Session, stepwire)


def draw(seed, **settings):
    """A scenario that always ends, and whose every run of a node gives the same."""
    scenario = Scenario.draw(seed, lambda features: features - {"cycles", "overwrites"})
    vars(scenario).update({"durability": scenario.durability or "async"} | settings)
    for graph in scenario.graph.walk():
        if graph.checkpointer and (scenario.is_concurrent or scenario.has_concurrent_calls):
            graph.checkpointer = None  # Two calls at once would be refused.
        for inner in graph.walk() if graph.checkpointer is False else ():
            inner.before = inner.after = []  # Nothing would remember that they were passed.
            inner.checkpointer = inner.checkpointer and None
    for node in scenario.nodes:
        node.writes = tuple(key for key in node.writes if key != "last")
        node.handled &= not node.subgraph
    return scenario


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_crash_after_any_save_loses_nothing(new_session, seed):
    scenario, saver, random = draw(seed), RecordingSaver(), Random(seed)
    expected = await new_session(scenario, saver).outcome()
    assert "log" in expected
    for count in random.choices(range(1, len(saver.saves) + 1), k=4):
        session = new_session(scenario, saver.crashed_after(count))
        if not await session.history(session.thread):
            continue  # Under `exit`, a run that crashed starts over.
        if random.random() < 0.5:
            with suppress(Flaky):
                await session.graph.arun(None, session.thread, recovering=True)
        assert await session.outcome(None) == expected


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_run_cancelled_at_any_point_can_be_resumed(new_session, seed):
    scenario = draw(seed, is_async=True)
    expected = await new_session(scenario).outcome()
    session, random = new_session(scenario), Random(seed)
    session.world.pause = lambda: asyncio.sleep(0)
    others = asyncio.all_tasks()
    run = asyncio.create_task(session.graph.ainvoke(INPUT, session.thread))
    for _ in range(random.randint(1, 12)):
        await asyncio.sleep(0)
    run.cancel()
    await asyncio.gather(run, return_exceptions=True)
    assert asyncio.all_tasks() == others
    assert await session.outcome(None) == expected


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_stream_closed_at_any_event_can_be_resumed(new_session, seed):
    scenario = draw(seed, is_async=False)
    expected = await new_session(scenario).outcome()
    session = new_session(scenario)
    events = session.graph.stream(INPUT, session.thread, stream_mode="debug", subgraphs=True)
    with suppress(Flaky):
        for _ in range(Random(seed).randint(1, 30)):
            next(events, None)
    events.close()
    assert await session.outcome(None) == expected


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_order_in_which_tasks_end_changes_nothing(new_session, seed):
    scenario = draw(seed * 2 + 1, is_async=True)
    transcripts = []
    for random in (Random(1), Random(2)):

        async def dawdle(random=random):
            for _ in range(random.randrange(6)):
                await asyncio.sleep(0)

        session = new_session(scenario)
        session.world.pause = dawdle
        transcripts.append(await (session.outcome() if scenario.is_racy else session.play()))
    assert first_difference(*transcripts) is None
