"""Drives a served graph as the service does, without a server."""

from stepwire import InMemoryStore, RunControl, ServerInfo
from stepwire_server.graphs.served import GraphStorage, Invocation


def place(saver, **address):
    return GraphStorage(
        saver, InMemoryStore(), {"configurable": {"thread_id": "thread", **address}}
    )


async def run(graph, saver, input, *, address=None, **options):
    defaults = {
        "listeners": [],
        "control": RunControl(),
        "server_info": ServerInfo("graph", "graph"),
        "context": None,
        "durability": "async",
        "interrupt_before": None,
        "interrupt_after": None,
        "recovering": False,
    }
    invocation = Invocation(input=input, **defaults | options)
    return await graph.run(place(saver, **address or {}), invocation)
