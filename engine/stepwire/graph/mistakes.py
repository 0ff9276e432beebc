"""Finds wiring that runs without an error, but hardly as its author meant, and logs it.

Invariants:
- Looking for a mistake changes no result, and calls none of the user's nodes or reducers.
- A compiled graph logs each kind of mistake once for each node.
- What a correct graph may do on purpose is not reported, even if that lets a mistake pass.
- Names and keys are logged as their `repr`, so that none can break or forge a line.

Take the edges START→a, START→b, b→c, a→j and c→j. From START, `j` is two steps away through `a`
and three through `c`, so it runs twice. `uneven_fan_ins` sees that from the edges alone. The other
mistakes show only in what a node returns or in how a run ends, where a `Lookout` meets them.
"""

from __future__ import annotations

import logging
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, NamedTuple

from stepwire.constants import END, INTERRUPT, MISSING, ROOT, Write
from stepwire.control import Command
from stepwire.graph.blueprint import Blueprint
from stepwire.graph.pregel import Pregel
from stepwire.pregel.task_attempt import CURRENT
from stepwire.spec.actions import Action, referenced
from stepwire.spec.nodes import ResultWriter

log = logging.getLogger(__name__)

Join = tuple[tuple[str, ...], str]
"""The nodes that are waited for, and the one that waits."""


class Mistake(NamedTuple):
    kind: Literal["unknown key", "uneven fan-in", "goto beside edge", "repeat", "unmet join"]
    node: str
    advice: str
    """What the node does, and the fix."""


def uneven_fan_ins(blueprint: Blueprint) -> Iterator[Mistake]:
    """The nodes that plain edges from one fork reach in different steps. It needs no run."""
    fan_outs = Counter(source for source, _ in blueprint.edges)
    if len(fan_outs) == len(blueprint.edges):
        return
    ways_in: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    plain = (((source,), end) for source, end in blueprint.edges)
    for sources, end in sorted([*plain, *blueprint.waiting_edges]):
        if end != END and not blueprint.nodes[end].defer:
            ways_in[end].append(sources)
    order = TopologicalSorter({end: sum(ways, ()) for end, ways in ways_in.items()})
    # For each node, how many steps it comes after each fork that is sure to lead to it.
    distances: dict[str, dict[str, int]] = {}
    with suppress(CycleError):  # Nodes in a loop are meant to run again.
        for node in order.static_order():
            own = distances[node] = {node: 0} if fan_outs[node] > 1 else {}
            uneven = False
            for sources in ways_in[node]:
                for fork in set.intersection(*(set(distances[name]) for name in sources)):
                    steps = 1 + max(distances[name][fork] for name in sources)
                    uneven |= own.setdefault(fork, steps) != steps
            if uneven:
                names = sorted(set(sum(ways_in[node], ())))
                yield Mistake(
                    "uneven fan-in",
                    node,
                    "runs more than once, because the branches that lead to it differ in length. "
                    f"To run it once, use add_edge({names!r}, {node!r}), or give it defer=True.",
                )


class Lookout:
    """Watches the runs of one compiled graph."""

    def __init__(self, blueprint: Blueprint, graph_name: str, logged: set[Any]) -> None:
        self._graph_name = graph_name
        self._logged = logged
        self._outline = blueprint.outline
        self._actions = {name: node.action for name, node in blueprint.nodes.items()}
        self._keys = blueprint.keys
        self._adding = _adding_keys(blueprint.channels)
        self._edges: dict[str, set[str]] = defaultdict(set)
        for source, end in blueprint.edges:
            if end != END:
                self._edges[source].add(end)

    def report(self, mistake: Mistake) -> None:
        key = (self._graph_name, *self._actions, mistake.kind, mistake.node)
        if key not in self._logged:
            self._logged.add(key)
            log.warning("In graph %r, node %r %s", self._graph_name, mistake.node, mistake.advice)

    def check_result(self, node: str, result: Any) -> None:
        """Look at a result that is more than a dict of the state's keys."""
        if isinstance(result, Command):
            if result.goto and node in self._edges:
                self._check_goto(node, result.goto)
            result = result.update
        if isinstance(result, dict):
            if not self._keys.issuperset(result) and ROOT not in self._keys:
                self._check_keys(node, result)
        elif isinstance(result, list | tuple) and ROOT not in self._keys:
            for item in result:
                self.check_result(node, item)

    def watching_repeats(self, node: str, write: ResultWriter) -> ResultWriter:
        """`write`, with a look at what it adds if the node runs a subgraph."""
        if not self._adding or not _runs_graph(self._actions[node]):
            return write

        def watched(result: Any) -> list[Write]:
            writes, attempt = write(result), CURRENT.get()
            # The task of a `Send` is not handed the state.
            if attempt and attempt.task.node.name == node and attempt.task.arg is MISSING:
                self._check_repeats(node, writes, attempt.task.channels.values)
            return writes

        return watched

    def check_joins(self, joins: Mapping[str, Join], channel_of: Callable[[str], Any]) -> None:
        """Look at the joins of a run that has ended. They are keyed by their channels' names."""
        for name, (sources, end) in joins.items():
            arrived = (channel := channel_of(name)) and channel.arrived
            if arrived and ("unmet join", end) not in self._logged and self._ways_into(end) == 1:
                absent = [source for source in sources if source not in arrived]
                advice = (
                    f"was still waiting for {absent!r} when the run ended. A join needs all of "
                    f"{list(sources)!r}. To run after whichever of them ran, add an edge from "
                    "each, and give it defer=True."
                )
                self.report(Mistake("unmet join", end, advice))

    def _ways_into(self, node: str) -> int:
        outline = self._outline()
        edges = sum(edge.target == node for edges in outline.edges.values() for edge in edges)
        return edges + sum(end == node for _, end in outline.joins)

    def _check_goto(self, node: str, goto: Any) -> None:
        """`Send`s beside an edge are a way to fan out, so only names count."""
        targets = goto if isinstance(goto, list | tuple) else [goto]
        names = [target for target in targets if isinstance(target, str)]
        if names and (others := sorted(self._edges[node].difference(names))):
            advice = (
                f"goes to {names!r} with a Command, and its edges to {others!r} are followed too. "
                "Remove those edges, and name in `goto` every node that is to run next."
            )
            self.report(Mistake("goto beside edge", node, advice))

    def _check_keys(self, node: str, update: dict[Any, Any]) -> None:
        action = self._actions[node]
        if ("unknown key", node) in self._logged or isinstance(action.source, Pregel):
            return
        from difflib import get_close_matches

        # A graph's or a Runnable's output may well have keys of its own.
        passes_on = (action.sync and action.coroutine) or _runs_graph(action)
        for key in [key for key in update if key not in self._keys and key != INTERRUPT]:
            meant = get_close_matches(str(key), self._keys.difference(update), n=1, cutoff=0.8)
            if meant or not passes_on:
                fix = f"Write {meant[0]!r}" if meant else "Leave it out"
                advice = (
                    f"updates {key!r:.100}, which is dropped because the state has no such key. "
                    f"{fix}, or add the key to the state's schema."
                )
                self.report(Mistake("unknown key", node, advice))

    def _check_repeats(self, node: str, writes: list[Write], state: Mapping[str, Any]) -> None:
        source = self._actions[node].source
        for key, value in writes:
            if key in self._adding and _includes(
                value, state.get(key), was_handed=_accumulates_input(source, key)
            ):
                advice = (
                    f"returns all of its subgraph's {key!r}, so what this graph already had there "
                    "is added again. Give the subgraph an input_schema without that key, or return "
                    "only what is new."
                )
                self.report(Mistake("repeat", node, advice))


def _runs_graph(action: Action) -> bool:
    named = (action.source, *referenced(action.source))
    return any(issubclass(type(value), Pregel) for value in named)


def _adding_keys(channels: Mapping[str, Any]) -> frozenset[str]:
    """The keys whose reducer is plainly `+`. Any other may drop what it has seen before."""
    plus = (lambda old, new: old + new).__code__.co_code
    return frozenset(
        key
        for key, channel in channels.items()
        if (reducer := getattr(channel, "operator", None))
        and (
            reducer in (operator.add, operator.iadd, operator.concat, operator.iconcat)
            or (hasattr(reducer, "__code__") and reducer.__code__.co_code == plus)
        )
    )


def _accumulates_input(source: Any, key: str) -> bool:
    """Whether a node is a graph that takes the key as input, and adds to it."""
    builder = getattr(source, "builder", None) if isinstance(source, Pregel) else None
    if builder is None or key not in builder.schema(builder.input_schema).channels:
        return False
    return key in _adding_keys({key: builder.channels[key]})


def _includes(value: Any, held: Any, *, was_handed: bool) -> bool:
    """Whether a write brings back what the state holds. An equal one may be a coincidence."""
    if isinstance(held, int | float):
        return was_handed and held != 0
    with suppress(TypeError, ValueError, LookupError):  # It has no slices, or can't be compared.
        is_longer = isinstance(held, list | tuple) and len(value) > len(held)
        return bool(held) and (was_handed or is_longer) and bool(value[: len(held)] == held)
    return False
