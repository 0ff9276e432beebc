"""Uses `SqlSaver` without a server: `library.py URL [ANSWER]`.

It starts its thread if that is new, answers the thread's question if given an answer, and prints
the nodes that ran and the thread's history, as JSON.
"""

import json
import sys
from typing import TypedDict

from shop import ORDER, Order

from stepwire import START, Command, StateGraph, interrupt
from stepwire_server import SqlSaver

THREAD = {"configurable": {"thread_id": "library"}}


class State(TypedDict, total=False):
    order: Order
    receipt: str


def main(url, answer=None):
    ran = []

    def choose(state):
        ran.append("choose")
        return {"order": ORDER}

    def confirm(state):
        ran.append("confirm")
        return {"receipt": f"{interrupt('Send it?')}, to {state['order'].to.city}"}

    builder = StateGraph(State).add_sequence([choose, confirm]).add_edge(START, "choose")
    with SqlSaver(url) as saver:
        graph = builder.compile(checkpointer=saver)
        if answer:
            graph.invoke(Command(resume=answer), THREAD)
        elif not graph.get_state(THREAD).values:
            graph.invoke({}, THREAD)
        history = [
            {
                "config": state.config,
                "values": state.values,
                "next": state.next,
                "interrupts": [[item.id, item.value] for item in state.interrupts],
                "metadata": state.metadata,
                "created_at": state.created_at,
            }
            for state in graph.get_state_history(THREAD)
        ]
    print(json.dumps({"ran": ran, "history": history}, default=repr))


if __name__ == "__main__":
    main(*sys.argv[1:])
