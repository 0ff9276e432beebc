"""The chat whose threads `importing.py` imports."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def reply(state):
    return {"messages": [("ai", f"Reply {len(state['messages'])}. " + "Some words. " * 30)]}


def confirm(state):
    return {"messages": [("user", interrupt("Is that right?"))]}


graph = StateGraph(MessagesState).add_sequence([reply, confirm]).add_edge(START, "reply")
