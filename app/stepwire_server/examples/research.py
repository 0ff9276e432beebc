"""Looks into several topics at once: one `Send` to a subgraph for each, then a report.

The search stands in for a real service: it waits a moment, and returns demo data that says so.
"""

import asyncio
import operator
from typing import Annotated, Any, NotRequired, TypedDict

from stepwire import START, Overwrite, Send, StateGraph, StreamWriter

SEARCH_SECONDS = (0.2, 0.4, 0.7)


class Findings(TypedDict):
    findings: Annotated[list[str], operator.add]


class Inquiry(Findings):
    topic: str
    sources: NotRequired[list[str]]


async def search(state: Inquiry, writer: StreamWriter) -> dict[str, list[str]]:
    writer({"progress": f"Searching for {state['topic']}"})
    await asyncio.sleep(SEARCH_SECONDS[len(state["topic"]) % len(SEARCH_SECONDS)])
    return {"sources": [f"{kind} on {state['topic']}" for kind in ("A survey", "A case study")]}


async def conclude(state: Inquiry) -> dict[str, list[str]]:
    return {"findings": [f"{state['topic']}: {'; '.join(state['sources'])} (demo data)"]}


inquiry = StateGraph(Inquiry).add_sequence([search, conclude]).add_edge(START, "search").compile()


class Topics(TypedDict):
    topics: list[str]


class Research(Topics, Findings):
    report: NotRequired[str]


async def plan(state: Research) -> dict[str, Any]:
    return {"topics": list(dict.fromkeys(state["topics"])), "findings": Overwrite([])}


def fan_out(state: Research) -> list[Send] | str:
    return [Send("investigate", {"topic": topic}) for topic in state["topics"]] or "report"


async def report(state: Research) -> dict[str, str]:
    return {"report": "\n".join(f"- {finding}" for finding in state["findings"])}


graph = (
    StateGraph(Research, input_schema=Topics)
    .add_node(plan)
    .add_node("investigate", inquiry)
    .add_node(report)
    .add_edge(START, "plan")
    .add_conditional_edges("plan", fan_out, ["investigate", "report"])
    .add_edge("investigate", "report")
    .compile()
)
