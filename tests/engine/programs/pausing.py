"""People in the loop: interrupts, breakpoints, edits and time travel."""

from dataclasses import dataclass

from pydantic import BaseModel
from typing_extensions import TypedDict

from stepwire import (
    END,
    START,
    Command,
    GraphDrained,
    GraphInterrupt,
    InMemorySaver,
    Interrupt,
    Overwrite,
    RunControl,
    Send,
    StateGraph,
    StateUpdate,
    interrupt,
    is_invalid_resume,
)
from tests.engine.programs._kit import THREAD, Log, attempt, before, chain, history, logs


class Verdict(BaseModel):
    approved: bool


def asks(question):
    return lambda state: {"log": [interrupt(question)]}


def abc(**options):
    builder = chain(StateGraph(Log), a=logs("a"), b=logs("b"), c=logs("c"))
    return builder.compile(InMemorySaver(), **options)


def fan(**nodes):
    builder = StateGraph(Log).add_node("last", logs("last"))
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name).add_edge(name, "last")
    return builder.compile(InMemorySaver())


def try_validation_loop():
    def age(state):
        prompt = "age?"
        while not isinstance(answer := interrupt(prompt), int):
            prompt = f"{answer!r} is no number"
        return {"x": answer}

    graph = chain(StateGraph(Log), age=age).compile(InMemorySaver())
    for input in ({"x": 0}, Command(resume="a"), Command(resume={"k": 1}), Command(resume=0)):
        yield graph.invoke(input, THREAD), graph.get_state(THREAD)
    yield history(graph)


def try_falsy_answers():
    for answer in (False, 0, "", []):
        graph = chain(StateGraph(Log), ask=asks("?")).compile(InMemorySaver())
        graph.invoke({}, THREAD)
        yield graph.invoke(Command(resume=answer), THREAD)


def try_answer_with_an_update_and_a_goto():
    builder = chain(StateGraph(Log), ask=lambda s: {"log": [interrupt("?"), s["x"]]})
    graph = builder.add_node("z", logs("z")).compile(InMemorySaver())
    graph.invoke({"x": 1}, THREAD)
    command = Command(resume="yes", update={"x": 2, "log": ["u"]}, goto="z")
    yield list(graph.stream(command, THREAD, stream_mode="values"))
    yield [state.values for state in history(graph)]


def try_edit_then_answer():
    builder = chain(StateGraph(Log), a=logs("a"), ask=lambda s: {"log": [interrupt("?"), s["x"]]})
    graph = builder.compile(InMemorySaver())
    graph.invoke({"x": 1}, THREAD)
    graph.update_state(THREAD, {"x": 2})
    yield graph.get_state(THREAD).next, graph.invoke(Command(resume="yes"), THREAD)


def try_answering_again_after_a_failure():
    failures = [ConnectionError()]

    def send(state):
        answer = interrupt("?")
        if failures:
            raise failures.pop()
        return {"log": [answer]}

    graph = chain(StateGraph(Log), send=send).compile(InMemorySaver())
    graph.invoke({}, THREAD)
    yield attempt(graph.invoke, Command(resume="yes"), THREAD), graph.get_state(THREAD)
    yield graph.invoke(Command(resume="yes"), THREAD)


def try_new_input_while_paused():
    graph = chain(StateGraph(Log), a=logs("a"), ask=asks("?")).compile(InMemorySaver())
    yield graph.invoke({"x": 1}, THREAD), graph.invoke({"x": 2}, THREAD)
    yield graph.invoke(None, THREAD), graph.invoke(Command(resume=1), THREAD), history(graph)


def try_parallel_questions_one_at_a_time():
    graph = fan(a=asks("a?"), b=asks("b?"), c=logs("c"))
    graph.invoke({}, THREAD)
    first, second = graph.get_state(THREAD).interrupts
    yield isinstance(attempt(graph.invoke, Command(resume="bare"), THREAD), RuntimeError)
    yield graph.invoke(Command(resume={first.id: 1}), THREAD), graph.get_state(THREAD)
    yield graph.invoke(Command(resume={second.id: 2}), THREAD)


def try_interrupt_without_a_checkpointer():
    graph = chain(StateGraph(Log), a=logs("a"), ask=asks("?")).compile()
    yield graph.invoke({}), list(graph.stream({})), attempt(graph.invoke, Command(resume=1))
    yield chain(StateGraph(Log), a=logs("a")).compile(interrupt_before=["a"]).invoke({"x": 1})
    yield attempt(interrupt, "outside")


def try_interrupt_in_a_router():
    builder = chain(StateGraph(Log), a=logs("a")).add_node("b", logs("b"))
    graph = builder.add_conditional_edges("a", lambda s: interrupt("to?")).compile(InMemorySaver())
    yield graph.invoke({}, THREAD)["__interrupt__"]
    yield graph.invoke(Command(resume="b"), THREAD)


def try_raising_graph_interrupt():
    def stop(state):
        raise GraphInterrupt([Interrupt("by hand")])

    graph = chain(StateGraph(Log), stop=stop).compile(InMemorySaver())
    yield graph.invoke({}, THREAD), graph.get_state(THREAD).next


def try_response_schemas():
    @dataclass
    class Amount:
        value: int

    class Name(TypedDict):
        name: str

    for schema, answer in [
        (Verdict, {"approved": "yes"}),
        (Amount, {"value": "3"}),
        (Name, {"name": "n"}),
        ({"type": "string"}, 5),
    ]:

        def ask(state, schema=schema):
            return {"log": [repr(interrupt("?", response_schema=schema)).rpartition(".")[2]]}

        graph = chain(StateGraph(Log), ask=ask).compile(InMemorySaver())
        yield graph.invoke({}, THREAD), graph.get_state(THREAD).interrupts
        if isinstance(schema, type):
            error = attempt(graph.invoke, Command(resume={"wrong": 1}), THREAD)
            yield error, is_invalid_resume(error), graph.get_state(THREAD).interrupts
        yield graph.invoke(Command(resume=answer), THREAD)
    yield is_invalid_resume(ValueError())


def try_breakpoints_given_to_the_call():
    graph = abc()
    yield list(graph.stream({}, THREAD, interrupt_before=["b"], interrupt_after=["b"]))
    yield graph.invoke(None, THREAD, interrupt_after="*"), graph.invoke(None, THREAD)
    graph = abc(interrupt_before="*")
    yield [graph.invoke(input, THREAD) for input in ({"x": 1}, None, None, None, None)]


def try_command_at_a_breakpoint():
    for command in (Command(update={"x": 5}), Command(goto="c"), Command(goto=Send("a", {}))):
        graph = abc(interrupt_before=["b"])
        graph.invoke({}, THREAD)
        yield graph.invoke(command, THREAD), graph.get_state(THREAD)


def try_bare_answer_at_a_breakpoint():
    graph = abc(interrupt_before=["b"])
    graph.invoke({}, THREAD)
    yield attempt(graph.invoke, Command(resume=True), THREAD)


def try_command_as_first_input():
    for command in (Command(update={"x": 1}), Command(update={"x": 1}, goto="b")):
        graph = abc()
        yield attempt(lambda g=graph, c=command: list(g.stream(c, THREAD, stream_mode="values")))
        yield [(state.values, state.next, state.metadata) for state in history(graph)]
    yield chain(StateGraph(Log), a=logs("a")).compile().invoke(Command(goto="a"))


def try_command_on_a_finished_thread():
    graph = abc()
    graph.invoke({}, THREAD)
    yield graph.invoke(None, THREAD), graph.invoke(Command(goto="c", update={"x": 1}), THREAD)
    yield graph.invoke(Command(update={"x": 2}), THREAD), graph.get_state(THREAD).values


def try_edits():
    for values, as_node in [
        ({"x": 1}, None),
        ({"x": 1}, "b"),
        (None, None),
        (None, "b"),
        ({}, "c"),
        ({"x": 1}, START),
        (None, END),
        ({"x": 1}, END),
        (None, "__copy__"),
        ({"x": 1}, "__input__"),
        ({"log": Overwrite(["only"])}, None),
        (Command(update={"x": 1}, goto="c"), None),
        ({"x": 1}, "unknown"),
        ({"unknown": 1}, None),
    ]:
        graph = abc(interrupt_before=["b"])
        graph.invoke({}, THREAD)
        yield as_node, attempt(graph.update_state, THREAD, values, as_node), history(graph)
        yield graph.invoke(None, THREAD)


def try_edit_of_an_empty_thread():
    for as_node in (None, "a", START, "__input__"):
        graph = abc()
        yield graph.update_state(THREAD, {"log": ["seed"]}, as_node), history(graph)
        yield graph.invoke(None, THREAD), graph.invoke({"x": 1}, THREAD)
    graph = abc()
    graph.update_state(THREAD, {"log": ["one"]})
    yield attempt(graph.update_state, THREAD, {"log": ["two"]}), history(graph)


def try_edits_in_a_row():
    graph = abc(interrupt_before=["b"])
    graph.invoke({}, THREAD)
    for as_node in (None, None, "b", None):
        graph.update_state(THREAD, {"log": ["edit"]}, as_node)
        yield graph.get_state(THREAD)


def try_edit_beside_a_finished_sibling():
    for values, as_node in [(None, END), ({"x": 1}, None)]:
        graph = fan(done=logs("done"), ask=asks("?"))
        graph.invoke({}, THREAD)
        attempt(graph.update_state, THREAD, values, as_node)
        state = graph.get_state(THREAD)
        yield as_node, state.values, state.next, graph.invoke(None, THREAD)


def try_bulk_edits():
    graph = fan(a=logs("a"), b=logs("b"))
    steps = [
        [StateUpdate({"x": 1}, "__input__")],
        [StateUpdate({"x": 1}, START)],
        [StateUpdate({"log": ["B"]}, "b"), StateUpdate({"log": ["A"]}, "a")],
    ]
    yield graph.bulk_update_state(THREAD, steps), history(graph), graph.invoke(None, THREAD)
    yield (
        attempt(graph.bulk_update_state, THREAD, []),
        attempt(graph.bulk_update_state, THREAD, [[]]),
    )
    yield attempt(graph.bulk_update_state, THREAD, [[StateUpdate({}), StateUpdate({})]])


def try_edits_by_task_id():
    builder = StateGraph(Log).add_node("work", logs("work"))
    builder.set_conditional_entry_point(lambda state: [Send("work", n) for n in range(2)])
    graph = builder.compile(InMemorySaver(), interrupt_before=["work"])
    graph.invoke({}, THREAD)
    tasks = graph.get_state(THREAD).tasks[::-1]
    edits = [StateUpdate({"log": [n]}, "work", task.id) for n, task in enumerate(tasks)]
    graph.bulk_update_state(THREAD, [edits])
    yield history(graph)


def try_copy_with_edits():
    graph = abc()
    graph.invoke({}, THREAD)
    graph.update_state(before(graph, "b"), [({"log": ["edit"]}, "b")], "__copy__")
    yield history(graph)


def try_history_options():
    graph = abc()
    graph.invoke({}, THREAD | {"metadata": {"turn": 1}})
    graph.invoke({}, THREAD | {"metadata": {"turn": 2}})
    middle = history(graph)[3].config
    yield history(graph, limit=2), history(graph, before=middle, limit=2), history(graph, middle)
    yield history(graph, filter={"source": "input"}), history(graph, filter={"turn": 1}, limit=1)
    yield graph.get_state(middle), graph.get_state({"configurable": {"thread_id": "other"}})
    graph.update_state(THREAD, {"x": 1})
    yield graph.get_state(THREAD).metadata


def try_thread_id_that_is_no_string():
    graph, config = abc(), {"configurable": {"thread_id": 7}}
    yield graph.invoke({}, config), graph.get_state(config), len(history(graph, config))


def try_time_travel():
    graph = abc()
    graph.invoke({}, THREAD)
    past = before(graph, "b")
    yield graph.invoke(None, past), graph.invoke({"log": ["new"]}, past)
    yield graph.invoke(None, graph.update_state(past, {"log": ["edit"]})), history(graph)


def try_time_travel_to_a_question():
    graph = chain(StateGraph(Log), a=logs("a"), ask=asks("?"), c=logs("c")).compile(InMemorySaver())
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="first"), THREAD)
    yield graph.invoke(None, before(graph, "ask")), graph.invoke(Command(resume="second"), THREAD)
    fork = graph.update_state(before(graph, "ask"), {"x": 1})
    yield graph.invoke(None, fork), graph.invoke(Command(resume="third"), fork), history(graph)


def try_drain():
    control = RunControl()

    def stop(state, runtime):
        control.request_drain("deploy")
        return {"log": [runtime.drain_requested, runtime.drain_reason]}

    graph = chain(StateGraph(Log), stop=stop, b=logs("b")).compile(InMemorySaver())
    error = attempt(graph.invoke, {}, THREAD, control=control)
    yield isinstance(error, GraphDrained), error.reason, str(error), graph.get_state(THREAD)
    yield graph.invoke(None, THREAD)
