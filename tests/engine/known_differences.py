"""Keeps random scenarios clear of what LangGraph does otherwise, or leaves to timing."""

from tests.engine.sessions import CONCURRENT


def comparable(features):
    if features & CONCURRENT and features & {"subgraphs", "failures", "handlers"}:
        features -= {"cycles"}  # Timing would decide where the recursion limit strikes.
    if "gathers" in features or ("tools" in features and features & {"interrupts", "subgraphs"}):
        features -= {"cycles"}  # The limit counts from each resume, and the pauses may differ.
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
    if scenario.is_concurrent and can_stop_short(scenario):
        avoid_conflicts(scenario.graph)  # It can't read a thread with conflicting pending writes.
    for graph in graphs:
        if graph.checkpointer and (
            scenario.is_concurrent
            or scenario.has_concurrent_calls
            or features & {"breakpoints", "failures"}
        ):
            graph.checkpointer = None  # It mixes parallel calls, and drops a resumed step's input.
        if "interrupts" in features and graph is not scenario.graph:
            graph.before = graph.after = []  # An answer to any question passes them too.
        if features & {"models", "tools"} and graph is not scenario.graph:
            graph.after = []  # If no node follows the pause, it sends the messages again.
        for inner in graph.walk() if graph.checkpointer is False else ():
            inner.before = inner.after = []  # It never gets past a pause in there.
            if features & {"interrupts", "failures"}:
                inner.checkpointer = False  # On a resume, it starts those further down over too.
            for node in inner.nodes:
                node.questions = 0
                node.tools, node.requests = map(no_question, (node.tools, node.requests))
        for node in graph.nodes:
            if scenario.durability == "exit" and graph is not scenario.graph:
                node.drains = False  # It runs the subgraph to its end.
            if "interrupts" in features and graph is not scenario.graph and not scenario.is_racy:
                node.drains = False  # It goes on listing the question that was answered last.
            if scenario.is_concurrent and graph is not scenario.graph:
                node.overwrites = False  # As for cycles: a conflict would cancel siblings.
                node.writes = tuple(key for key in node.writes if key != "last")
            if node.handled or node.failures >= node.attempts:
                node.questions = 0  # It reports an empty update for the failed node.
            if node.attempts > 1 and features & {"interrupts", "breakpoints", "failures", "drains"}:
                node.calls = 0  # A retry repeats its tasks, unless the run was resumed.
            if features & {"parallel", "joins", "defer"} or any(map(hands_up, graph.nodes)):
                node.to_parent = None  # The first task to end wins.
            node.tools, node.requests = map(one_handoff, (node.tools, node.requests))
            if node.subgraph:
                node.attempts = 1  # It moves a retried subgraph to another namespace.
                node.failures = min(node.failures, node.handled)
            if node.subgraph and scenario.durability == "exit":
                node.questions = 0  # It runs a subgraph again that ended after a resume.


def can_stop_short(scenario):
    """Whether a step may be left with some of its tasks done."""
    return any(
        node.questions or node.failures or node.subgraph or "ask" in node.tools
        for node in scenario.nodes
    )


def avoid_conflicts(graph):
    """Leave one node to overwrite and to write `last`, and not one that `Send`s may multiply."""
    sends = [node.targets for node in graph.nodes if "send" in node.exit]
    multiplied = {target for choices in sends for choice in choices for target in choice}
    single = [node for node in graph.nodes if node.name not in multiplied and not node.subgraph]
    kept = max(single, key=lambda node: node.overwrites, default=None)
    for node in graph.nodes:
        if node is not kept:
            node.overwrites = False
            node.writes = tuple(key for key in node.writes if key != "last")


def no_question(calls):
    return tuple("look" if call == "ask" else call for call in calls)


def one_handoff(calls):
    """Of several commands for the parent, it takes the first."""
    return tuple(
        "look" if call == "hand_up" and call in calls[:at] else call
        for at, call in enumerate(calls)
    )


def hands_up(node):
    return node.subgraph and any(inner.to_parent for inner in node.subgraph.nodes)
