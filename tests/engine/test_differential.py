"""Random graphs give the same output, events, snapshots and history on both engines.

STEPWIRE_SEEDS=0:10000 chooses the range of seeds.
"""

import os
from copy import deepcopy

import pytest

import stepwire
from tests.engine.engines import langgraph
from tests.engine.graph_builder import answer_to
from tests.engine.known_differences import avoid_known_differences, comparable
from tests.engine.observing import first_difference
from tests.engine.sessions import Scenario, Session

SEEDS = range(*map(int, os.environ.get("STEPWIRE_SEEDS", "0:500").split(":")))


def langgraph_session(scenario):
    engine = langgraph()
    saver = engine.InMemorySaver(serde=engine.JsonPlusSerializer(pickle_fallback=True))
    return Session(engine, scenario, saver if scenario.durability else None)


def undisturbed_session(scenario):
    """LangGraph can lose a failed node's siblings, and mix up the pauses within one node.

    So the measure is its run without them.
    """
    scenario = deepcopy(scenario)
    for node in scenario.nodes:
        node.failures *= node.handled
    if not scenario.pauses_side_by_side:
        return langgraph_session(scenario)
    for graph in scenario.graph.walk():
        graph.before = graph.after = []
    session = langgraph_session(scenario)
    session.world.ask = answer_to
    return session


async def transcripts(scenario):
    avoid_known_differences(scenario)
    if scenario.is_racy:
        scenario.durability = scenario.durability or "async"
        for node in scenario.nodes:
            node.handled &= not node.subgraph
        sessions = Session(stepwire, scenario), undisturbed_session(scenario)
        return [{"outcome": await session.outcome()} for session in sessions]
    sessions = Session(stepwire, scenario), langgraph_session(scenario)
    return [await session.play() for session in sessions]


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_graph(seed):
    ours, theirs = await transcripts(Scenario.draw(seed, comparable))
    difference = first_difference(list(ours.items()), list(theirs.items()))
    assert not difference, difference
