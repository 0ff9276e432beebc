"""A LangChain tool or a plain function, behind one way to call it."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from importlib import import_module
from typing import Any, get_type_hints

from stepwire.errors import InvalidGraphError, StepwireError
from stepwire.messages.detection import called_with_langchain, defined_with_langchain
from stepwire.scheduling import Scheduler
from stepwire.tools.injection import Supplier, ToolRuntime, show_to_langchain, supplier_for

ToolCall = dict[str, Any]


class ToolInvocationError(StepwireError):
    """A model called a tool with arguments that don't fit it."""


def tool_for(source: Any) -> Tool:
    """In code that uses LangChain, a function becomes one of its tools, so that tracers see it."""
    show_to_langchain()
    if hasattr(type(source), "tool_call_schema"):
        return _LangChainTool(source)
    if not callable(source) or not hasattr(source, "__name__"):
        raise InvalidGraphError(f"A tool is a named function or a LangChain tool, not {source!r}.")
    if not (defined_with_langchain([source]) or called_with_langchain()):
        return _FunctionTool(source)
    description = None if source.__doc__ else source.__name__
    return _LangChainTool(
        import_module("langchain_core.tools").tool(source, description=description)
    )


def tool_schema(function: Callable[..., Any]) -> dict[str, Any]:
    """A function as an item of `tools` in a request to OpenAI's chat completions."""
    parameters = _FunctionTool(function).arguments.model_json_schema()
    del parameters["title"]
    described = {"name": function.__name__, "description": inspect.getdoc(function) or ""}
    return {"type": "function", "function": {**described, "parameters": parameters}}


class Tool:
    has_callbacks = False
    """Whether LangChain's callbacks tell of its calls."""

    def __init__(self, source: Any, name: str) -> None:
        self.source = source
        self.name = name

    async def run(self, call: ToolCall, runtime: ToolRuntime, scheduler: Scheduler) -> Any:
        """A tool message, or the `Command`s and messages that the tool made itself."""
        from pydantic import ValidationError

        injected = {name: supply(runtime) for name, supply in self._suppliers.items()}
        try:
            return await self._call(call, injected, runtime, scheduler)
        except ValidationError as error:
            wrong = [item for item in error.errors() if not injected.keys() & item["loc"][:1]]
            if error.title != self._title() or not wrong:
                raise  # It arose inside the tool, or in a value that the model didn't give.
            problems = "\n".join(
                f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in wrong
            )
            raise ToolInvocationError(
                f"Error invoking tool {self.name!r} with kwargs {call['args']} with error:\n"
                f" {problems}\n Please fix the error and try again."
            ) from error

    @cached_property
    def _suppliers(self) -> dict[str, Supplier]:
        found = {name: supplier_for(hint) for name, hint in self._hints().items()}
        return {name: supplier for name, supplier in found.items() if supplier}

    def _hints(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def _title(self) -> str:
        """The name under which pydantic reports arguments that don't fit."""
        return self.name

    async def _call(
        self, call: ToolCall, injected: dict[str, Any], runtime: ToolRuntime, scheduler: Scheduler
    ) -> Any:
        raise NotImplementedError


class _FunctionTool(Tool):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, function.__name__)

    @cached_property
    def arguments(self) -> Any:
        """A model of what the caller gives. Aliases free a parameter to have any name."""
        from pydantic import Field, create_model

        hints, fields = self._hints(), {}
        for name, parameter in inspect.signature(self.source).parameters.items():
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name not in self._suppliers and not variadic:
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[_PREFIX + name] = (hints.get(name, Any), Field(default, alias=name))
        return create_model(self.name, **fields)  # type: ignore[call-overload]

    def _hints(self) -> Mapping[str, Any]:
        return _parameter_hints(self.source)

    async def _call(
        self, call: ToolCall, injected: dict[str, Any], runtime: ToolRuntime, scheduler: Scheduler
    ) -> Any:
        valid = self.arguments.model_validate(call["args"])
        given = {name.removeprefix(_PREFIX): value for name, value in valid}
        function = partial(self.source, **given, **injected)
        if not inspect.iscoroutinefunction(self.source):
            return await scheduler.call(function)
        if scheduler.blocking:
            raise TypeError(f"The tool {self.name!r} is async: use ainvoke() or astream().")
        return await function()


class _LangChainTool(Tool):
    has_callbacks = True

    def __init__(self, tool: Any) -> None:
        super().__init__(tool, tool.name)

    def _hints(self) -> Mapping[str, Any]:
        tool, library = self.source, import_module("langchain_core.tools.base")
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        declared = library.get_all_basemodel_annotations(tool.get_input_schema())
        return {**_parameter_hints(function), **declared}

    def _title(self) -> str:
        schema = self.source.get_input_schema()
        return str(getattr(schema, "model_config", {}).get("title") or schema.__name__)

    async def _call(
        self, call: ToolCall, injected: dict[str, Any], runtime: ToolRuntime, scheduler: Scheduler
    ) -> Any:
        tool = self.source
        call = {**call, "args": {**call["args"], **injected}, "type": "tool_call"}
        # Left to LangChain, a sync tool would queue for the event loop's few default threads.
        if scheduler.blocking or getattr(tool, "coroutine", True) is None:
            return await scheduler.call(partial(tool.invoke, call, runtime.config))
        return await tool.ainvoke(call, runtime.config)


_PREFIX = "argument_"


def as_content(result: Any) -> Any:
    """A tool's result as the content of a message: text, or a list of content blocks."""
    if isinstance(result, str) or (isinstance(result, list) and result and _are_blocks(result)):
        return result
    try:
        return json.dumps(result, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(result)


def _are_blocks(items: list[Any]) -> bool:
    kinds = ("text", "image", "image_url", "file")
    return all(isinstance(item, dict) and item.get("type") in kinds for item in items)


def _parameter_hints(function: Any) -> dict[str, Any]:
    routine = function.func if isinstance(function, partial) else function
    hints = get_type_hints(routine, include_extras=True) if inspect.isroutine(routine) else {}
    hints.pop("return", None)
    return hints
