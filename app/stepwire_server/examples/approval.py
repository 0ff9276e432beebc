"""Drafts a message, and waits for a person to approve it. Nothing is really sent."""

from typing import Literal, NotRequired, TypedDict

from stepwire import START, Command, StateGraph, interrupt


class Request(TypedDict):
    request: str


class Approval(Request):
    draft: NotRequired[str]
    outcome: NotRequired[str]


async def draft(state: Approval) -> dict[str, str]:
    return {"draft": f"Hello, we are about to do this: {state['request']}"}


async def review(state: Approval) -> Command[Literal["send", "discard"]]:
    answer = interrupt({"question": "Send it? (yes or no)", "draft": state["draft"]})
    approved = str(answer).strip().lower() in ("yes", "y", "true")
    return Command(goto="send" if approved else "discard")


async def send(state: Approval) -> dict[str, str]:
    return {"outcome": "sent"}


async def discard(state: Approval) -> dict[str, str]:
    return {"outcome": "discarded"}


graph = (
    StateGraph(Approval, input_schema=Request)
    .add_sequence([draft, review])
    .add_node(send)
    .add_node(discard)
    .add_edge(START, "draft")
    .compile()
)
