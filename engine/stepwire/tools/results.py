"""What tools return and raise, as messages and as a node's update."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from stepwire.annotations import signature_hints
from stepwire.control import Command, Send
from stepwire.messages import as_message, is_message, message_to_wire
from stepwire.messages.forms import CURRENT_FORM
from stepwire.messages.recognition import is_langchain_message
from stepwire.tools.tool import ToolCall, ToolInvocationError, as_content

ErrorPolicy = bool | str | Callable[..., str] | type[Exception] | tuple[type[Exception], ...]
Explainer = tuple[tuple[type[Exception], ...], Callable[[Any], str]]
"""The errors that a model is told of, and what it is told."""


def explain_bad_arguments(error: ToolInvocationError) -> str:
    return str(error)


def explainer_for(policy: ErrorPolicy) -> Explainer:
    if isinstance(policy, bool):
        return ((Exception,) if policy else ()), _explain
    if isinstance(policy, str):
        return (Exception,), lambda _: policy
    if isinstance(policy, type | tuple):
        return (policy if isinstance(policy, tuple) else (policy,)), _explain
    takes = signature_hints(policy)[0]
    kinds = get_args(takes) or (Exception if takes in (None, Any) else takes,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise ValueError(f"A tool error handler takes exception types, not {takes}.")
    return kinds, policy


def _explain(error: Exception) -> str:
    return f"Error: {error!r}\n Please fix your mistakes."


def tool_message(call: ToolCall, content: Any, status: str = "success") -> Any:
    answer = {"role": "tool", "content": content, "name": call["name"], "tool_call_id": call["id"]}
    return as_message(answer | {"status": status})


def as_answers(result: Any, call: ToolCall, key: str) -> list[Any]:
    """A tool's result as messages and commands. An update must hold the answer to the call."""
    items = result if isinstance(result, list) else [result]
    if not items or not all(isinstance(item, Command) or _is_answer(item) for item in items):
        return [tool_message(call, as_content(result))]
    updates = [
        item.update
        for item in items
        if isinstance(item, Command) and item.graph is None and item.update is not None
    ]
    written = [message for update in updates for message in _messages_of(update, key)]
    answered = [
        message_to_wire(item)["tool_call_id"] for item in items + written if _is_answer(item)
    ]
    if updates and call["id"] not in answered:
        raise ValueError(
            f"Expected to have a matching ToolMessage in Command.update for tool {call['name']!r}. "
            f"Add a tool message whose tool_call_id is that of the call to the update's {key!r}."
        )
    _name_answers([item for item in items if isinstance(item, Command)], call, key)
    return [as_message(item) if _has_other_form(item) else item for item in items]


def _name_answers(commands: Sequence[Command[Any]], call: ToolCall, key: str) -> None:
    """A `ToolMessage` in a command bears the tool's name, as one made from a result does."""
    for command in commands:
        for message in filter(is_langchain_message, _messages_of(command.update, key)):
            if getattr(message, "tool_call_id", None) == call["id"]:
                message.name = call["name"]


def _has_other_form(answer: Any) -> bool:
    """A LangChain tool answers with LangChain's message, even in a graph of plain ones."""
    return is_langchain_message(answer) and CURRENT_FORM.get() == "plain"


def as_update(answers: Sequence[Any], key: str | None) -> Any:
    """The node's result. Without a `key`, the state is the list of messages itself."""
    if not any(isinstance(answer, Command) for answer in answers):
        return {key: list(answers)} if key else list(answers)
    # The first command for the parent ends the subgraph, so their `Send`s must travel together.
    fan_outs = [answer for answer in answers if _only_sends_to_parent(answer)]
    update = [
        answer if isinstance(answer, Command) else as_update([answer], key)
        for answer in answers
        if not _only_sends_to_parent(answer)
    ]
    if fan_outs:
        sends = [send for command in fan_outs for send in command.goto]
        update.append(Command(graph=Command.PARENT, goto=sends))
    return update


def _only_sends_to_parent(answer: Any) -> bool:
    return (
        isinstance(answer, Command)
        and answer.graph == Command.PARENT
        and answer.update is None
        and isinstance(answer.goto, list)
        and all(isinstance(item, Send) for item in answer.goto)
    )


def _is_answer(value: Any) -> bool:
    has_id = "tool_call_id" in value if isinstance(value, dict) else hasattr(value, "tool_call_id")
    return has_id and is_message(value)


def _messages_of(update: Any, key: str) -> list[Any]:
    if not isinstance(update, list):
        update = update.get(key) if isinstance(update, Mapping) else getattr(update, key, None)
        update = getattr(update, "value", update)  # An `Overwrite` wraps its messages.
    return update if isinstance(update, list) else [update]
