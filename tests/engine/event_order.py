"""Puts a stream's events in an order that timing doesn't decide."""

from collections import defaultdict
from typing import Any, NamedTuple

from tests.engine.observing import in_any_order, plain, unordered

IN_ORDER_OF_ARRIVAL = {"interrupts", "__interrupt__"}


class Event(NamedTuple):
    """An event of either version of the stream, with or without a namespace."""

    run: tuple
    """Its namespace, with the ids that tell two runs of a subgraph apart."""
    mode: str
    data: Any
    pauses: bool
    shown: Any
    """All of it as plain data, with its namespace as one string."""

    @classmethod
    def of(cls, event):
        if isinstance(event, dict):
            ns, mode, data = event["ns"], event["type"], event["data"]
            pauses, shown = bool(event.get("interrupts")), event | {"ns": "|".join(ns)}
        else:
            ns, mode, data = event if len(event) == 3 else ((), *event)
            pauses = mode == "values" and "__interrupt__" in data
            shown = ("|".join(ns), mode, data) if len(event) == 3 else event
        return cls(ns, mode, data, pauses, plain(shown))

    @property
    def is_handed_up(self):
        """LangGraph sends a message in a command for the parent late, or never."""
        return self.mode == "messages" and self.data[0].name == "hand_up"

    @property
    def ends_step(self):
        return self.mode == "checkpoints" or (self.mode == "values" and not self.pauses)


def by_step(events):
    """The events of each run of a graph, step by step, and sorted within a step."""
    runs = defaultdict(lambda: [[]])
    for event in events:
        shown = unordered(event.shown, {"next", "tasks", *IN_ORDER_OF_ARRIVAL})
        if event.ends_step:
            runs[event.run] += [shown], []
        else:
            runs[event.run][-1].append(shown)
    return in_any_order([[in_any_order(step) for step in run] for run in runs.values()])
