"""Classifies a query, fetches weather and news side by side, and answers from both.

The fetches stand in for real services: they wait a moment, and return demo data that says so.
"""

import asyncio
from typing import NotRequired, TypedDict
from zlib import crc32

from stepwire import END, START, StateGraph, StreamWriter

FETCH_SECONDS = 0.3
SKIES = ("clear", "cloudy", "rainy", "windy")


class Query(TypedDict):
    query: str


class Briefing(Query):
    topic: NotRequired[str]
    weather: NotRequired[str]
    news: NotRequired[str]
    answer: NotRequired[str]


async def classify(state: Briefing) -> dict[str, str]:
    return {"topic": "news" if "news" in state["query"].lower() else "weather"}


async def fetch_weather(state: Briefing, writer: StreamWriter) -> dict[str, str]:
    writer({"progress": "Fetching the weather"})
    await asyncio.sleep(FETCH_SECONDS)
    seed = crc32(state["query"].encode())
    return {"weather": f"{SKIES[seed % len(SKIES)]}, {seed % 25} °C (demo data)"}


async def fetch_news(state: Briefing, writer: StreamWriter) -> dict[str, str]:
    writer({"progress": "Fetching the news"})
    await asyncio.sleep(FETCH_SECONDS)
    return {"news": f"A quiet day for {state['query']} (demo data)"}


async def respond(state: Briefing) -> dict[str, str]:
    parts = [f"Weather: {state['weather']}.", f"News: {state['news']}."]
    return {"answer": " ".join(parts if state["topic"] == "weather" else reversed(parts))}


graph = (
    StateGraph(Briefing, input_schema=Query)
    .add_node(classify)
    .add_node(fetch_weather)
    .add_node(fetch_news)
    .add_node(respond)
    .add_edge(START, "classify")
    .add_edge("classify", "fetch_weather")
    .add_edge("classify", "fetch_news")
    .add_edge(["fetch_weather", "fetch_news"], "respond")
    .add_edge("respond", END)
    .compile()
)
