"""Agents of the libraries that build on LangGraph. Each pauses at least once."""

import sys
import warnings
from pathlib import Path

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as mw
from langchain.agents.middleware.tool_emulator import LLMToolEmulator
from langchain_core.decisions.base import BaseDecisionModel
from langchain_core.decisions.types import ClassifierResponse
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import MessagesState
from langgraph.prebuilt import create_react_agent
from langgraph.types import interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from mcp.types import Tool

from tests.ecosystem.comparing import chain
from tests.ecosystem.scripted import Scripted, call, scripted

with warnings.catch_warnings(action="ignore"):  # It imports names that LangGraph has deprecated.
    from langmem import (
        create_manage_memory_tool,
        create_memory_store_manager,
        create_search_memory_tool,
    )
    from langmem.short_term import SummarizationNode

HERE = Path(__file__).parent


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    get_stream_writer()({"adding": [a, b]})
    return a + b


@tool
def pay(amount: int) -> str:
    """Pay, once that is approved."""
    return f"{interrupt({'pay': amount})}: paid {amount}"


@tool
def broken() -> str:
    """Fail."""
    raise ConnectionError("The tool is away.")


ADD, PAY = call("add", a=1, b=2), call("pay", amount=5)


class Classifier(BaseDecisionModel):
    model: str = "classifier"
    answer: dict

    @property
    def _provider(self):
        return "scripted"

    def _classify(self, state, questions):
        return ClassifierResponse(model=self.model, answers=dict.fromkeys(questions, self.answer))


class Selector(Scripted):
    def with_structured_output(self, *_, **__):
        return RunnableLambda(lambda _: {"tools": ["add", "pay"]})


class ChatAnthropic(Scripted):
    """The provider is told by the name of the class."""


def agent(*middleware, first=ADD, model=None, tools=(), **options):
    model = model or scripted(first, PAY)
    return create_agent(model, [add, pay, broken, *tools], middleware=middleware, **options)


def _router():
    choice = {"type": "choice", "choice": "a", "probabilities": {"a": 1, "b": 0}, "confidence": 1}
    choices = {name: mw.ModelChoice(scripted(ADD, PAY), name) for name in "ab"}
    return mw.ModelRouterMiddleware(
        choices=choices, instructions="Choose.", classifier=Classifier(answer=choice)
    )


_RISKY = Classifier(answer={"type": "noul", "noul": 1})
_TODO = call("write_todos", todos=[{"content": "Pay", "status": "pending"}])

MIDDLEWARE = {
    "AutoModeMiddleware": lambda: agent(mw.AutoModeMiddleware(tools=["add"], classifier=_RISKY)),
    "ContextEditingMiddleware": lambda: agent(
        mw.ContextEditingMiddleware(edits=[mw.ClearToolUsesEdit(trigger=1, keep=1)])
    ),
    "FilesystemFileSearchMiddleware": lambda: agent(
        mw.FilesystemFileSearchMiddleware(root_path=str(HERE)),
        first=call("glob_search", pattern="mcp_*.py"),
    ),
    "HumanInTheLoopMiddleware": lambda: agent(mw.HumanInTheLoopMiddleware({"add": True})),
    "LLMToolEmulator": lambda: agent(LLMToolEmulator(tools=["add"], model=scripted(says="Three"))),
    "LLMToolSelectorMiddleware": lambda: agent(mw.LLMToolSelectorMiddleware(model=Selector())),
    "ModelCallLimitMiddleware": lambda: agent(mw.ModelCallLimitMiddleware(thread_limit=2)),
    "ModelFallbackMiddleware": lambda: agent(
        mw.ModelFallbackMiddleware(scripted(ADD, PAY)), model=scripted(fails=True)
    ),
    "ModelRefusalMiddleware": lambda: agent(mw.ModelRefusalMiddleware()),
    "ModelRetryMiddleware": lambda: agent(mw.ModelRetryMiddleware(initial_delay=0)),
    "ModelRouterMiddleware": lambda: agent(_router()),
    "PIIMiddleware": lambda: agent(mw.PIIMiddleware("email", apply_to_output=True)),
    "ProviderToolSearchMiddleware": lambda: agent(
        mw.ProviderToolSearchMiddleware(searchable_tools=["add"]),
        model=ChatAnthropic(rounds=[[ADD], [PAY]]),
    ),
    "ShellToolMiddleware": lambda: agent(
        mw.ShellToolMiddleware(), model=scripted(call("shell", command="echo a"), PAY)
    ),
    "SummarizationMiddleware": lambda: agent(
        mw.SummarizationMiddleware(
            scripted(says="A summary"), trigger=("messages", 4), keep=("messages", 2)
        )
    ),
    "TodoListMiddleware": lambda: agent(mw.TodoListMiddleware(), first=_TODO),
    "ToolCallLimitMiddleware": lambda: agent(
        mw.ToolCallLimitMiddleware(tool_name="add", thread_limit=1), model=scripted(ADD, ADD, PAY)
    ),
    "ToolErrorMiddleware": lambda: agent(
        mw.ToolErrorMiddleware(lambda *_: "It failed."), first=call("broken")
    ),
    "ToolRetryMiddleware": lambda: agent(
        mw.ToolRetryMiddleware(initial_delay=0, jitter=False), first=call("broken")
    ),
    "ToolSearchMiddleware": lambda: agent(
        mw.ToolSearchMiddleware(searchable_tools=["add"]),
        model=scripted(call(mw.tool_search.SEARCH_TOOL_NAME, query="add numbers"), ADD, PAY),
    ),
}


def react(*rounds, name="react", tools=(), **options):
    with warnings.catch_warnings(action="ignore"):
        model = scripted(*rounds, label=name)
        return create_react_agent(model, [add, pay, *tools], name=name, **options)


def deep_files():
    model = scripted(
        call("write_file", file_path="/a.txt", content="one"),
        call("edit_file", file_path="/a.txt", old_string="one", new_string="two"),
        PAY,
        call("read_file", file_path="/a.txt"),
    )
    return create_deep_agent(model, [pay])


def deep_subagent():
    write = call("write_file", file_path="/b.txt", content="below")
    clerk = {
        "name": "clerk",
        "description": "Adds.",
        "system_prompt": "Add.",
        "model": scripted(write, ADD, label="clerk"),
        "tools": [add],
        "interrupt_on": {"add": True},
    }
    delegate = call("task", description="Add.", subagent_type="clerk")
    model = scripted(delegate, call("read_file", file_path="/b.txt"))
    return create_deep_agent(model, subagents=[clerk])


def supervisor():
    with warnings.catch_warnings(action="ignore"):
        model = scripted(call("transfer_to_clerk"))
        return create_supervisor([react(ADD, PAY, name="clerk")], model=model).compile()


def swarm():
    front = agent(
        model=scripted(call("transfer_to_clerk"), label="front"),
        tools=[create_handoff_tool(agent_name="clerk")],
        name="front",
    )
    return create_swarm([front, agent(name="clerk")], default_active_agent="front").compile()


def memory():
    tools = [create_manage_memory_tool(("notes",)), create_search_memory_tool(("elsewhere",))]
    model = scripted(call("manage_memory", content="Tea"), PAY, call("search_memory", query="Tea"))
    return agent(model=model, tools=tools)


def memory_manager():
    model = scripted(call("Memory", content="Tea"))
    manager = create_memory_store_manager(model, namespace=("facts",))

    def remember(state):
        manager.invoke({"messages": state["messages"]})

    def recall(state):
        interrupt("Recall?")
        return {"messages": [("ai", str([it.value for it in get_store().search(("facts",))]))]}

    return chain(MessagesState, remember=remember, recall=recall)


def summaries():
    limits = {"max_tokens": 60, "max_tokens_before_summary": 20, "max_summary_tokens": 10}
    model = scripted(says="A summary")
    hook = SummarizationNode(model=model, output_messages_key="llm_input_messages", **limits)
    return react(ADD, PAY, pre_model_hook=hook)


def mcp():
    connection = {
        "transport": "stdio",
        "command": sys.executable,
        "args": [str(HERE / "mcp_server.py")],
    }
    described = Tool(name="multiply", inputSchema={"type": "object", "properties": {}})
    multiply = convert_mcp_tool_to_langchain_tool(None, described, connection=connection)
    return agent(first=call("multiply", a=6, b=7), tools=[multiply])


AGENTS = MIDDLEWARE | {
    "react": lambda: react(ADD, PAY),
    "react_v1": lambda: react(ADD, PAY, version="v1"),
    "deep_files": deep_files,
    "deep_subagent": deep_subagent,
    "supervisor": supervisor,
    "swarm": swarm,
    "memory": memory,
    "memory_manager": memory_manager,
    "summaries": summaries,
    "mcp": mcp,
}
