"""Random graphs give the same output, events, snapshots and history on both engines.

STEPWIRE_SEEDS=0:10000 chooses the range of seeds.
"""

import os
from copy import deepcopy
from functools import partial

import pytest

import stepwire
from tests.converted.sessions import ConvertedSession
from tests.engine.engines import langgraph
from tests.engine.graph_builder import answer_to
from tests.engine.known_differences import avoid_known_differences, comparable
from tests.engine.observing import first_difference
from tests.engine.sessions import Scenario, Session

SEEDS = range(*map(int, os.environ.get("STEPWIRE_SEEDS", "0:400").split(":")))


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


async def differences(seed, *new_sessions):
    """For each kind of session, where its transcript first departs from LangGraph's."""
    scenario = Scenario.draw(seed, comparable)
    avoid_known_differences(scenario)
    if scenario.is_racy:
        scenario.durability = scenario.durability or "async"
        for node in scenario.nodes:
            node.handled &= not node.subgraph

    async def transcript(session):
        entries = {"outcome": await session.outcome()} if scenario.is_racy else await session.play()
        return list(entries.items())

    theirs = await transcript(
        undisturbed_session(scenario) if scenario.is_racy else langgraph_session(scenario)
    )
    return [first_difference(await transcript(new(scenario)), theirs) for new in new_sessions]


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_graph(seed):
    """Built with Stepwire, and built with LangGraph and converted."""
    found = await differences(seed, partial(Session, stepwire), ConvertedSession)
    assert found == [None, None]
