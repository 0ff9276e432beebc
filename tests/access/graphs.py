"""Graphs that show who is calling, and that handle secrets without giving them away."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypedDict

from stepwire import START, StateGraph, interrupt


class State(TypedDict, total=False):
    text: str
    seen: Any


@dataclass
class Context:
    password: str = ""


def single(node, **options):
    builder = StateGraph(State, **options).add_node("node", node)
    return builder.add_edge(START, "node").compile()


def tell_user(state, runtime):
    user = runtime.server_info.user
    return {"seen": {"identity": user.identity, "claims": dict(user.claims)}}


def swap_note(state, runtime):
    earlier = runtime.store.get(("notes",), "note")
    runtime.store.put(("notes",), "note", {"text": state["text"]})
    runtime.store.put(("notes", state["text"]), "mark", {})
    return {"seen": earlier and earlier.value["text"]}


def ask(state):
    return {"seen": interrupt("Go on?")}


def digest(*secrets):
    return sha256(" ".join(secrets).encode()).hexdigest()


def use_secrets(state, config, runtime):
    runtime.stream_writer("working")
    if interrupt("Go on?") == "fail":
        raise ValueError("It was told to fail.")
    return {"seen": digest(config["configurable"]["model"], runtime.context.password)}


whoami = single(tell_user)
notes = single(swap_note)
question = single(ask)
secretive = single(single(use_secrets, context_schema=Context), context_schema=Context)
