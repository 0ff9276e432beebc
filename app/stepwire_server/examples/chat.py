"""A tool-calling agent that asks before it sends a message. Nothing is really sent.

It talks to any OpenAI-compatible endpoint, which only the server's environment can choose:
OPENAI_MODEL, with OPENAI_API_KEY, OPENAI_BASE_URL or both.
"""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from datetime import datetime
from functools import cache
from ssl import SSLContext
from typing import Any
from zoneinfo import ZoneInfo

import httpx

from stepwire import (
    START,
    MessagesState,
    StateGraph,
    ToolNode,
    interrupt,
    message_to_openai,
    stream_message,
    tool_schema,
    tools_condition,
)


class ModelError(Exception):
    """The model is not configured, can't be reached, or gave no usable reply."""


def current_time(timezone: str = "UTC") -> str:
    """Tell the date and time in an IANA time zone, such as Europe/Paris."""
    return datetime.now(ZoneInfo(timezone)).isoformat(timespec="seconds")


def send_message(to: str, text: str) -> str:
    """Send someone a message."""
    answer = interrupt({"question": "Send it? (yes or no)", "to": to, "text": text})
    if str(answer).strip().lower() in ("yes", "y", "true"):
        return f"Sent to {to}."
    return f"Not sent. The user said: {answer}"


TOOLS = (current_time, send_message)


async def agent(state: MessagesState) -> dict[str, Any]:
    messages = [message_to_openai(message) for message in state["messages"]]
    request = {"messages": messages, "tools": _tool_schemas()}
    async with aclosing(_complete(request)) as chunks:
        reply = await stream_message(chunks)
    return {"messages": [reply]}


async def _complete(request: dict[str, Any]) -> AsyncGenerator[Any]:
    model, key, base_url = (
        os.environ.get(f"OPENAI_{name}", "").strip() for name in ("MODEL", "API_KEY", "BASE_URL")
    )
    if not model or not (key or base_url):
        raise ModelError(
            "The chat example has no model. In the server's environment, set OPENAI_MODEL, and "
            "OPENAI_API_KEY or, for another OpenAI-compatible endpoint, OPENAI_BASE_URL."
        )
    try:
        async with (
            httpx.AsyncClient(verify=_tls(), timeout=httpx.Timeout(300, connect=10)) as client,
            client.stream(
                "POST",
                f"{base_url.rstrip('/') or 'https://api.openai.com/v1'}/chat/completions",
                content=json.dumps({**request, "model": model, "stream": True}),
                headers={"content-type": "application/json"}
                | ({"authorization": f"Bearer {key}"} if key else {}),
            ) as response,
            aclosing(_chunks(response)) as chunks,
        ):
            async for chunk in chunks:
                yield chunk
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        # Clients read this text, and an endpoint may quote the key that it refused.
        cause = str(error).replace(key, "[key]") if key else str(error)
        raise ModelError(f"The model gave no reply: {cause or repr(error):.500}") from None


async def _chunks(response: httpx.Response) -> AsyncGenerator[Any]:
    if not response.is_success:
        await response.aread()
        raise ValueError(f"HTTP {response.status_code} {response.text}")
    finished = False
    async for data in _event_data(response.aiter_bytes()):
        if data == b"[DONE]":
            finished = True
            continue
        chunk = json.loads(data)
        if chunk.get("error"):
            raise ValueError(chunk["error"])
        finished |= any(choice.get("finish_reason") for choice in chunk.get("choices") or ())
        yield chunk
    if not finished:
        raise ValueError("its stream ended early.")


async def _event_data(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx's own lines also end at U+2028 and the like, which JSON text may hold."""
    rest = b""
    async for received in stream:
        *lines, rest = (rest + received).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:").strip()


@cache
def _tool_schemas() -> list[dict[str, Any]]:
    return [tool_schema(tool) for tool in TOOLS]


@cache
def _tls() -> SSLContext:
    """Loading the certificates takes longer than all else that a request costs us."""
    return httpx.create_ssl_context()


graph = (
    StateGraph(MessagesState)
    .add_node(agent)
    .add_node(ToolNode(TOOLS, handle_tool_errors=True))
    .add_edge(START, "agent")
    .add_conditional_edges("agent", tools_condition)
    .add_edge("tools", "agent")
    .compile()
    .with_config(recursion_limit=25)
)
