"""An agent that LangChain builds, and that asks before it sends anything."""

from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI


def send_message(to: str) -> str:
    """Send a greeting."""
    with Path("sent").open("a") as sent:
        sent.write(f"{to}\n")
    return f"Sent to {to}."


graph = create_agent(
    ChatOpenAI(model="mock"),
    [send_message],
    middleware=[HumanInTheLoopMiddleware({"send_message": True})],
)
