"""The graphs of the tests' server."""

from uuid import uuid4

from langgraph.config import get_stream_writer
from langgraph.graph import MessagesState
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import interrupt
from langgraph_sdk import get_sync_client

from tests.ecosystem.agents import AGENTS
from tests.ecosystem.comparing import chain
from tests.ecosystem.scripted import scripted

globals().update({name: build() for name, build in AGENTS.items()})


def speak(state):
    get_stream_writer()("speaking")
    return {"messages": scripted(says="Hello there").invoke("Hi")}


def read_own_thread(state, config):
    own = {"configurable": {"thread_id": config["configurable"]["thread_id"]}}
    steps = [it.next for it in reading.get_state_history(own)]
    return {"log": [reading.get_state(own).values, reading.get_state(config).values, steps]}


def relay(state, config):
    """Run a graph of this same server, on another thread."""
    given = config["configurable"]
    apart = config | {"configurable": given | {"thread_id": str(uuid4())}}
    with get_sync_client(url=given["url"], api_key=None) as client:
        return RemoteGraph("speaking", sync_client=client).invoke(state, apart)


relaying = chain(MessagesState, relay=relay)
speaking = chain(MessagesState, speak=speak)
asking = chain(MessagesState, ask=lambda _: {"messages": [("ai", interrupt("ok?"))]})
reading = chain(first=lambda _: {"log": [1]}, read=read_own_thread)
