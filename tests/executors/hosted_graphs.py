"""The same kinds of trouble, in graphs that LangGraph runs."""

from langgraph.graph import START, StateGraph

from tests.executors.graphs import blocking_step
from tests.service.graphs import Inner, kill_own_process, visit


def chain(*nodes):
    builder = StateGraph(Inner).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile()


async def pass_through(state):
    await visit(state, "first")


late_poison = chain(pass_through, ("inner", chain(pass_through, kill_own_process)))
blocking_steps = chain(*map(blocking_step, "abcd"))


async def invoke_on_the_loop(state):
    return blocking_steps.invoke(state)


blocking_invoke = chain(invoke_on_the_loop)
