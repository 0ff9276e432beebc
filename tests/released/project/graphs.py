"""The graphs that wrote the stored sets, each built for both engines.

Stored threads depend on these nodes and keys, so add graphs and leave these ones as they are.
Nodes report to the test's `Gates`, on the port `GATES_PORT`, from whichever process runs them.
"""

import asyncio
import operator
import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langgraph import func, graph, types
from langgraph.store.base import Item
from shop import ORDER, Order
from standard_values import STANDARD_VALUES

import stepwire
from stepwire import END, START

NATIVE = stepwire
HOSTED = SimpleNamespace(
    StateGraph=graph.StateGraph,
    add_messages=graph.add_messages,
    task=func.task,
    interrupt=types.interrupt,
    Command=types.Command,
    Interrupt=types.Interrupt,
    Overwrite=types.Overwrite,
    Send=types.Send,
    TimeoutPolicy=types.TimeoutPolicy,
)


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    question: str
    options: dict[str, Any]
    kept: dict[str, Any]


async def visit(config, name):
    """Be counted as `thread/name`, and wait for as long as that gate is shut."""
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["GATES_PORT"]))
    try:
        writer.write(f"{config['configurable']['thread_id']}/{name}".encode())
        await reader.read(1)
    finally:
        writer.close()


def step(name):
    async def node(state, config, writer):
        writer({"entered": name})
        await visit(config, name)
        if config["configurable"].get("fail_in") == name:
            raise ConnectionError(f"{name} is out of order")
        return {"log": [name]}

    return name, node


def sequence(engine, *nodes, state=State):
    """Each of `nodes` is a name and its action."""
    return engine.StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


def line(engine):
    return sequence(engine, step("a"), step("b"), step("c"))


def chat(engine):
    """Each turn is long enough to be compressed, and to be stored as a delta of the one before."""

    class Chat(TypedDict, total=False):
        messages: Annotated[list, engine.add_messages]
        order: Order

    async def look_up(state):
        if "order" in state:
            return {}
        call = {"name": "find_order", "args": {"city": "Tromsø"}, "id": "call-1"}
        found = ToolMessage("One order.", tool_call_id="call-1", artifact=ORDER)
        messages = [SystemMessage("Be brief."), AIMessage("", tool_calls=[call]), found]
        return {"messages": messages, "order": ORDER}

    async def reply(state, config):
        await visit(config, "reply")
        kinds = ",".join(type(message).__name__ for message in state["messages"])
        text = f"{state['order'].articles[0].size.name} after {kinds}"
        model = GenericFakeChatModel(messages=iter([text]), tags=["speaker"])
        return {"messages": [await model.ainvoke(state["messages"], config)]}

    return sequence(engine, ("look_up", look_up), ("reply", reply), state=Chat)


def nested(engine):
    """Its subgraph calls a `@task` and then asks twice."""

    async def ask(state, config):
        @engine.task
        async def quote():
            await visit(config, "quote")
            return ORDER

        await visit(config, "ask")
        city = (await quote()).to.city
        return {"log": [city, engine.interrupt("Who?"), engine.interrupt({"confirm": ORDER})]}

    inner = sequence(engine, step("enter"), ("ask", ask))
    return sequence(engine, ("inner", inner), step("leave"))


def fan(engine):
    """`merge` joins `side`, which ends in the first step, with three Sends of the second."""

    async def work(job, config):
        await visit(config, f"work{job['number']}")
        return {"log": [f"work{job['number']} for {job['order'].to.city}"]}

    def share_out(state):
        timeout = engine.TimeoutPolicy(run_timeout=3600)
        jobs = ({"number": number, "order": ORDER} for number in range(3))
        return [engine.Send("work", job, timeout=timeout) for job in jobs]

    builder = engine.StateGraph(State).add_node("work", work)
    builder.add_node(*step("plan")).add_node(*step("side")).add_node(*step("merge"))
    builder.add_edge(START, "plan").add_edge(START, "side").add_edge(["side", "work"], "merge")
    return builder.add_conditional_edges("plan", share_out, ["work"]).compile()


def desk(engine):
    """Asks the input's question, if it has one, and then reports the options of its run."""

    async def ask(state, config):
        await visit(config, "ask")
        return {"log": [engine.interrupt(state["question"])], "question": ""}

    async def report(state, config, runtime):
        await visit(config, "report")
        user = runtime.server_info.user
        claims = user.claims if engine is NATIVE else dict(user)
        options = {
            "plan": config["configurable"].get("plan"),
            "tagged": "urgent" in config.get("tags", ()),
            "team": config["metadata"].get("team"),
            "recursion_limit": config.get("recursion_limit"),
            "max_concurrency": config.get("max_concurrency"),
            "context": runtime.context,
            "caller": [user.identity, claims.get("roles")],
        }
        return {"log": ["report"], "options": options}

    builder = engine.StateGraph(State).add_node(*step("greet")).add_sequence([ask, report])
    builder.add_edge(START, "greet").add_edge("report", END)
    builder.add_conditional_edges(
        "greet", lambda state: "ask" if state.get("question") else "report"
    )
    return builder.compile()


def vault(engine):
    """Stores a value of each kind, pauses, and then logs any that has not come back as it was."""
    timeout = engine.TimeoutPolicy(run_timeout=60, idle_timeout=timedelta(seconds=5))
    values = {
        "order": ORDER,
        **STANDARD_VALUES,
        "command": engine.Command(update={"log": engine.Overwrite(["anew"])}, goto="keep"),
        "interrupt": engine.Interrupt(ORDER, "question-1"),
        "send": engine.Send("keep", ORDER, timeout=timeout),
    }
    if engine is HOSTED:
        # Only LangGraph's own serializer stores an `Item`.
        then = datetime(2020, 1, 2, tzinfo=UTC)
        values["foreign"] = Item(value={}, key="k", namespace=(), created_at=then, updated_at=then)
    else:
        values["message"] = engine.PlainMessage(role="user", content="Hello", id="plain-1")

    async def keep(state, config, store):
        await store.aput(("orders", config["configurable"]["thread_id"]), "last", {"order": ORDER})
        return {"kept": values}

    async def compare(state, config, store):
        await visit(config, "compare")
        engine.interrupt("Compare?")
        item = await store.aget(("orders", config["configurable"]["thread_id"]), "last")
        pairs = {name: (state["kept"][name], value) for name, value in values.items()}
        pairs["item"] = item.value["order"], ORDER
        # Equality misses a changed type, such as a set for a frozenset, and `repr` omits fields.
        changed = [
            f"{name} is {found!r}"
            for name, (found, value) in pairs.items()
            if found != value or repr(found) != repr(value)
        ]
        return {"log": changed or ["unchanged"]}

    return sequence(engine, ("keep", keep), ("compare", compare))


native_chat, hosted_chat = chat(NATIVE), chat(HOSTED)
native_desk, hosted_desk = desk(NATIVE), desk(HOSTED)
native_fan, hosted_fan = fan(NATIVE), fan(HOSTED)
native_line, hosted_line = line(NATIVE), line(HOSTED)
native_nested, hosted_nested = nested(NATIVE), nested(HOSTED)
native_vault, hosted_vault = vault(NATIVE), vault(HOSTED)
