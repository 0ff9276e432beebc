"""The parameters of a tool that the engine fills in, and that the model neither sees nor sets."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, get_args, get_origin

from stepwire.constants import Config
from stepwire.pregel.task_attempt import calling_attempt
from stepwire.pregel.tools_mode import send_output_delta
from stepwire.runtime import ExecutionInfo, ServerInfo, StreamWriter

if TYPE_CHECKING:
    from stepwire.store import BaseStore


class _WithoutLangChain:
    """Holds the place of a base class that LangChain supplies if it is imported."""


class _Marker(_WithoutLangChain):
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        show_to_langchain()
        return handler(source)


class InjectedState(_Marker):
    """As `Annotated[dict, InjectedState]`, the graph's state. With a `field`, that key of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(_Marker):
    """As `Annotated[BaseStore, InjectedStore()]`, the graph's store."""


class InjectedToolCallId(_Marker):
    """As `Annotated[str, InjectedToolCallId]`, the id of the call that the tool is answering."""


@dataclass
class ToolRuntime(_WithoutLangChain):
    """A tool's parameter of this type is given all that there is to know of its call."""

    state: Any
    context: Any
    config: Config
    stream_writer: StreamWriter
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[Any] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None

    def emit_output_delta(self, delta: Any) -> None:
        """Send a part of the tool's output to the `tools` stream, if anyone reads that."""
        if attempt := calling_attempt(self.config):
            send_output_delta(attempt, self.tool_call_id, delta)

    def __class_getitem__(cls, _: Any) -> type[Self]:
        return cls

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        show_to_langchain()
        skipped = core_schema.plain_serializer_function_ser_schema(lambda _: None)
        return core_schema.any_schema(serialization=skipped)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        from pydantic_core import PydanticOmit

        raise PydanticOmit


Supplier: TypeAlias = Callable[[ToolRuntime], Any]


def show_to_langchain() -> None:
    """Have LangChain leave these parameters out of the schemas that it gives to models.

    It knows them by their base classes. It may be imported after them, so they take those bases
    when it first builds a tool's schema with them.
    """
    if "langchain_core" in sys.modules:
        _adopt_bases()


@cache
def _adopt_bases() -> None:
    library = import_module("langchain_core.tools.base")
    _Marker.__bases__ = (library.InjectedToolArg,)
    # No public class marks a bare annotation. Without this one, which langchain-core 0.3 lacks, a
    # ToolRuntime is still left out of JSON schemas, but tracers see it among the tool's inputs.
    ToolRuntime.__bases__ = (getattr(library, "_DirectlyInjectedToolArg", _WithoutLangChain),)


def supplier_for(annotation: Any) -> Supplier | None:
    """What gives a parameter its value. Markers are known by name, so LangChain's work too."""
    marks = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    for mark in (*marks, get_origin(annotation) or annotation):
        kind = mark if isinstance(mark, type) else type(mark)
        names = {base.__name__ for base in kind.__mro__}
        if "InjectedState" in names:
            return partial(_state, getattr(mark, "field", None))
        if "InjectedStore" in names:
            return _store
        if "InjectedToolCallId" in names:
            return lambda runtime: runtime.tool_call_id
        if "ToolRuntime" in names:
            return partial(_runtime_as, kind)
    return None


def _state(key: str | None, runtime: ToolRuntime) -> Any:
    state = runtime.state
    if isinstance(state, list):
        return state if key else {"messages": state}
    if key is None:
        return state
    return state[key] if isinstance(state, Mapping) else getattr(state, key)


def _store(runtime: ToolRuntime) -> BaseStore:
    if runtime.store is None:
        raise ValueError("Cannot inject store into a tool: pass one to the graph's compile().")
    return runtime.store


def _runtime_as(kind: type, runtime: ToolRuntime) -> Any:
    return runtime if kind is ToolRuntime else kind(**vars(runtime))
