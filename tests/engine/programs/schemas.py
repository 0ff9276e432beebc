"""State, input, output and context schemas."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, NotRequired, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from stepwire import (
    END,
    START,
    Command,
    InMemorySaver,
    IsLastStep,
    MessagesState,
    RemainingSteps,
    Runtime,
    Send,
    StateGraph,
    get_runtime,
    interrupt,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, history, logs

with suppress(ImportError):
    import langchain_core  # noqa: F401  Graphs built here then have its messages, as on LangGraph.

T = TypeVar("T")


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class Both(Question, Answer):
    notes: NotRequired[Annotated[list[str], operator.add]]


class Private(TypedDict):
    secret: str


class Address(BaseModel):
    city: str


class Person(BaseModel):
    name: str
    age: int = 0
    address: Address | None = None
    tags: Annotated[list[str], operator.add] = Field(default_factory=list)


@dataclass
class Counter:
    count: int = 5
    seen: Annotated[list[int], operator.add] = field(default_factory=list)
    label: str | None = None


@dataclass
class Settings:
    user: str
    tone: str = "dry"


def try_input_and_output_schemas():
    builder = StateGraph(Both, input_schema=Question, output_schema=Answer)
    graph = chain(builder, a=lambda state: {"answer": str(state), "notes": ["n"]}).compile(
        InMemorySaver()
    )
    yield graph.invoke({"question": "q", "answer": "smuggled", "other": 1}, THREAD)
    yield list(graph.stream({"question": "q"}, THREAD, stream_mode=["values", "updates"]))
    yield graph.invoke({"question": "q"}, THREAD, stream_mode="updates")
    yield graph.invoke({"question": "q"}, THREAD, output_keys="question")
    yield list(graph.stream({"question": "q"}, THREAD, output_keys=["notes"]))
    yield history(graph)
    yield graph.get_input_jsonschema(), graph.get_output_jsonschema()


def try_output_that_is_never_written():
    builder = StateGraph(Both, input_schema=Question, output_schema=Answer)
    yield chain(builder, a=lambda state: None).compile().invoke({"question": "q"})
    yield chain(StateGraph(Question), a=lambda state: {}).compile().invoke({})


def try_private_state():
    def hide(state: Question) -> Private:
        return {"secret": state["question"] * 2}

    def reveal(state: Private) -> Answer:
        return {"answer": str(state)}

    graph = StateGraph(Both).add_sequence([hide, reveal]).add_edge(START, "hide").compile()
    yield graph.invoke({"question": "q"})
    yield list(graph.stream({"question": "q"}, stream_mode=["values", "updates"]))


def try_input_schema_of_a_node_and_a_router():
    def route(state: Answer):
        return "b" if list(state) == ["answer"] else END

    builder = StateGraph(Both).add_edge(START, "a").add_conditional_edges("a", route)
    builder.add_node("a", lambda state: {"answer": str(state)}, input_schema=Question)
    yield builder.add_node("b", lambda state: {"notes": ["b"]}).compile().invoke({"question": "q"})


def try_pydantic_state():
    def older(state: Person):
        return {"age": state.age + 1, "tags": [type(state.address).__name__]}

    graph = chain(StateGraph(Person), a=older, b=older).compile(InMemorySaver())
    yield graph.invoke({"name": "n", "age": "4", "address": {"city": "c"}}, THREAD)
    yield graph.invoke(Person(name="m", address=Address(city="d")), THREAD)
    yield graph.invoke({"name": "o"}, THREAD, version="v2")
    yield list(graph.stream({"name": "p"}, THREAD, stream_mode="values", version="v2"))
    yield history(graph)
    yield graph.get_input_jsonschema(), graph.get_output_jsonschema()


def try_pydantic_state_refuses_bad_input():
    graph = chain(StateGraph(Person), a=lambda state: None).compile()
    yield attempt(graph.invoke, {"name": 1})
    yield attempt(graph.invoke, {"age": 1})
    yield graph.invoke({"name": "n"})


def try_node_that_returns_the_model():
    def edit(state):
        state.age = 9
        return state

    graph = chain(StateGraph(Person), a=edit, b=lambda s: Person(name="z")).compile()
    yield list(graph.stream({"name": "n", "tags": ["t"]}, stream_mode=["updates", "values"]))


def try_pydantic_validators_and_aliases():
    class Aliased(BaseModel):
        model_config = ConfigDict(populate_by_name=True, arbitrary_types_allowed=True)
        user_name: str = Field(alias="userName", default="")
        shout: str = ""

        @field_validator("shout")
        @classmethod
        def upper(cls, value):
            return value.upper()

    graph = chain(
        StateGraph(Aliased), a=lambda s: {"shout": s.user_name}, b=lambda s: {"user_name": s.shout}
    ).compile()
    yield graph.invoke({"user_name": "ann"})
    yield graph.invoke(Aliased(userName="bob"))


def try_dataclass_state():
    def step(state: Counter):
        return {"count": state.count + 1, "seen": [state.count]}

    graph = chain(StateGraph(Counter), a=step, b=lambda s: Counter(count=s.count)).compile()
    yield graph.invoke({})
    yield graph.invoke(Counter(count=1, seen=[0], label="l"))
    yield graph.invoke({"count": 2}, version="v2")
    yield list(graph.stream({"count": 2}, stream_mode=["updates", "tasks"]))


def try_default_of_a_field_with_a_reducer():
    class Stocked(BaseModel):
        items: Annotated[list[str], operator.add] = ["default"]
        total: Annotated[int, operator.add] = 10

    graph = chain(StateGraph(Stocked), a=lambda s: {"items": [str(s)], "total": 1}).compile()
    yield graph.invoke(Stocked())


def try_state_without_keys():
    graph = chain(StateGraph(dict), a=lambda s: {"b": s["a"]}, b=lambda s: None).compile()
    yield list(graph.stream({"a": 1}, stream_mode=["values", "updates", "tasks"]))
    yield chain(StateGraph(int), a=lambda n: n + 1, b=lambda n: n * 2).compile().invoke(0)
    listing = chain(StateGraph(Annotated[list, operator.add]), a=lambda s: [len(s)])
    graph = listing.compile(InMemorySaver())
    yield graph.invoke(["x"], THREAD), graph.invoke(["y"], THREAD)
    graph.update_state(THREAD, ["z"])
    yield history(graph)


def try_plain_class_and_generic_state():
    class Box(TypedDict, Generic[T]):
        item: T

    yield chain(StateGraph(Box[int]), a=lambda s: {"item": 2}).compile().invoke({"item": 1})
    builder = StateGraph[Log, None, Log, Log](Log)
    yield chain(builder, a=logs("a")).compile().invoke({"x": 1})


def try_starting_values_of_reducers():
    def either(old, new):
        return [old, new]

    class Kinds(TypedDict):
        sequence: Annotated[Sequence[str], operator.add]
        mapping: Annotated[dict[str, int], operator.or_]
        members: Annotated[set[int], operator.or_]
        text: Annotated[str, operator.add]
        anything: Annotated[Any, either]
        documented: Annotated[list, "what it is for", operator.add]
        only_documented: Annotated[int, "what it is for"]

    update = {"anything": 2, "documented": [1], "only_documented": 3}
    graph = chain(StateGraph(Kinds), a=lambda s: update, b=lambda s: update).compile()
    yield list(graph.stream({"text": "t"}, stream_mode="values"))


def try_none_is_a_value():
    graph = chain(StateGraph(Log), a=lambda s: {"x": None}, b=lambda s: {"log": [str(s)]}).compile()
    yield list(graph.stream({"x": 1}, stream_mode=["values", "updates"]))


def try_context():
    def greet(state, runtime: Runtime[Settings]):
        return {"log": [runtime.context, get_runtime(Settings).context]}

    inner = chain(StateGraph(Log, context_schema=Settings), b=greet).compile()
    graph = chain(StateGraph(Log, Settings), a=greet, inner=inner).compile()
    yield graph.invoke({}, context={"user": "u"})
    yield graph.invoke({}, context=Settings("v", "warm"))
    yield graph.invoke({})
    yield attempt(graph.invoke, {}, context={"unknown": 1})
    yield graph.get_context_jsonschema(), inner.builder.context_schema is Settings
    yield chain(StateGraph(Log, Question), a=greet).compile().invoke({}, context={"question": 1})


def try_managed_values():
    class Budget(TypedDict):
        log: Annotated[list, operator.add]
        left: RemainingSteps
        last: IsLastStep

    def work(state):
        return {"log": [[state["left"], state["last"]]]}

    builder = chain(StateGraph(Budget), work=work)
    builder.add_conditional_edges("work", lambda state: "work" if state["left"] > 2 else END)
    yield builder.compile().invoke({}, {"recursion_limit": 6})
    builder = chain(StateGraph(Budget), work=work)
    builder.add_conditional_edges("work", lambda state: END if state["last"] else "work")
    graph = builder.compile(InMemorySaver())
    yield attempt(graph.invoke, {}, THREAD | {"recursion_limit": 3})
    yield graph.get_state(THREAD).values
    yield graph.get_input_jsonschema(), graph.get_output_jsonschema()


def try_send_to_a_node_with_its_own_schema():
    def greet(person: Person):
        return {"log": [type(person).__name__]}

    builder = StateGraph(Log).add_node(greet)
    sends = [Send("greet", {"name": "n"}), Send("greet", Person(name="m"))]
    yield builder.set_conditional_entry_point(lambda state: sends).compile().invoke({})


def try_model_as_a_command_update_and_an_answer():
    def ask(state):
        return Command(update=Person(name=interrupt(Address(city="?")).city))

    graph = chain(StateGraph(Person), ask=ask).compile(InMemorySaver())
    yield graph.invoke({"name": "n"}, THREAD)
    yield graph.invoke(None, THREAD, version="v2")
    yield graph.invoke(Command(resume=Address(city="c")), THREAD)


def try_messages_state():
    class Chat(MessagesState):
        summary: str

    def reply(state):
        return {"messages": [("ai", "hello")], "summary": state["messages"][-1].content}

    graph = chain(StateGraph(Chat), reply=reply).compile(InMemorySaver())
    graph.invoke({"messages": "hi"}, THREAD)
    state = graph.invoke({"messages": [{"role": "user", "content": "again"}]}, THREAD)
    yield [(message.type, message.content) for message in state["messages"]], state["summary"]
    yield list(graph.stream({"messages": [("user", "third")]}, THREAD))
    yield list(graph.get_input_jsonschema()["properties"])


def try_keys_that_the_state_lacks():
    graph = chain(StateGraph(Log), a=lambda state: {"unknown": 1}).compile()
    yield list(graph.stream({"x": 1, "other": 2}, stream_mode=["updates", "values"]))
    for result in ("text", 3, ["a"], [], ()):
        yield attempt(chain(StateGraph(Log), a=lambda s, r=result: r).compile().invoke, {})
    yield attempt(graph.invoke, "text")
    yield attempt(graph.invoke, None)
