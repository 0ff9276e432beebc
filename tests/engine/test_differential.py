"""Random graphs give the same output, events, snapshots and history on both engines.

STEPWIRE_SEEDS=0:10000 chooses the range of seeds.
"""

import os
from copy import deepcopy

import pytest

import stepwire
from tests.engine.engines import langgraph
from tests.engine.observing import first_difference
from tests.engine.sessions import CONCURRENT, Scenario, Session

SEEDS = range(*map(int, os.environ.get("STEPWIRE_SEEDS", "0:500").split(":")))


def comparable(features):
    if features & CONCURRENT and features & {"subgraphs", "failures", "handlers"}:
        features -= {"cycles"}  # Timing would decide where the recursion limit strikes.
    return features


def avoid_known_differences(scenario):
    """Keep clear of what docs/porting.md lists. Each comment says what LangGraph does."""
    features, graphs = scenario.features, list(scenario.graph.walk())
    if scenario.durability and "joins" in features:
        scenario.durability = "sync"  # Otherwise it may store a join as later writes leave it.
        for graph in graphs:
            graph.checkpointer = None
    if scenario.durability == "sync" and any(graph.checkpointer is False for graph in graphs):
        scenario.durability = "async"  # It crashes.
    if scenario.sequel == "update at pause" and "subgraphs" in features:
        scenario.sequel = "update"  # It starts a paused subgraph over.
    if scenario.sequel == "input" and features & {"joins", "defer"}:
        scenario.sequel = "replay"  # It keeps a half-filled join for the next run.
    for graph in graphs:
        if graph.checkpointer and (
            scenario.is_concurrent or features & {"breakpoints", "failures"}
        ):
            graph.checkpointer = None  # It mixes parallel calls, and drops a resumed step's input.
        if "interrupts" in features and graph is not scenario.graph:
            graph.before = graph.after = []  # An answer to any question passes them too.
        for inner in graph.walk() if graph.checkpointer is False else ():
            inner.before = inner.after = []  # It never gets past a pause in there.
            if features & {"interrupts", "failures"}:
                inner.checkpointer = False  # On a resume, it starts those further down over too.
            for node in inner.nodes:
                node.questions = 0
        for node in graph.nodes:
            if scenario.is_concurrent and graph is not scenario.graph:
                node.overwrites = False  # As for cycles: a conflict would cancel siblings.
                node.writes = tuple(key for key in node.writes if key != "last")
            if node.handled or node.failures >= node.attempts:
                node.questions = 0  # It reports an empty update for the failed node.
            if node.attempts > 1 and features & {"interrupts", "breakpoints", "failures", "drains"}:
                node.calls = 0  # A retry repeats its tasks, unless the run was resumed.
            if features & {"parallel", "joins", "defer"} or any(map(hands_up, graph.nodes)):
                node.to_parent = None  # The first task to end wins.
            if node.subgraph:
                node.attempts = 1  # It moves a retried subgraph to another namespace.
                node.failures = min(node.failures, node.handled)
            if node.subgraph and scenario.durability == "exit":
                node.questions = 0  # It runs a subgraph again that ended after a resume.


def hands_up(node):
    return node.subgraph and any(inner.to_parent for inner in node.subgraph.nodes)


def without_failures(scenario):
    scenario = deepcopy(scenario)
    for node in scenario.nodes:
        node.failures *= node.handled
    return scenario


async def transcripts(scenario):
    avoid_known_differences(scenario)
    if scenario.is_racy:
        scenario.durability = scenario.durability or "async"
        for node in scenario.nodes:
            node.handled &= not node.subgraph
        # LangGraph can lose a failed node's siblings, so its run without failures is the measure.
        sessions = Session(stepwire, scenario), Session(langgraph(), without_failures(scenario))
        return [{"outcome": await session.outcome()} for session in sessions]
    return [await Session(engine, scenario).play() for engine in (stepwire, langgraph())]


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_graph(seed):
    ours, theirs = await transcripts(Scenario.draw(seed, comparable))
    difference = first_difference(list(ours.items()), list(theirs.items()))
    assert not difference, difference
