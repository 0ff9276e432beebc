"""Chooses the form of a `StateGraph`'s messages, and makes its reducers keep to that form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import BuiltinFunctionType
from typing import Any, Self, get_args

from stepwire.channels import BinaryOperatorAggregate, Channel
from stepwire.graph.blueprint import Blueprint
from stepwire.messages import add_messages
from stepwire.messages.detection import called_with_langchain, defined_with_langchain
from stepwire.messages.forms import CURRENT_FORM, MessageForm, form_named
from stepwire.messages.history import in_form
from stepwire.spec.actions import referenced


def inferred_form(blueprint: Blueprint) -> MessageForm:
    """LangChain's, if the graph's own code uses LangChain or a reducer asks for its format."""
    reducers = map(_reducer, blueprint.channels.values())
    uses_langchain = (
        blueprint.begun_with_langchain
        or any(_is_add_messages(item) and _keywords(item).get("format") for item in reducers)
        or called_with_langchain()
        or defined_with_langchain(_own_code(blueprint))
    )
    return "langchain" if uses_langchain else "plain"


def holds_messages(channel: Channel) -> bool:
    return _is_add_messages(_reducer(channel))


def bound_to(form: MessageForm, channel: Channel) -> Channel:
    """The channel, with a reducer in which `add_messages` gives that form, however deep the call.

    The builder's own channel stays as it is, since it may be compiled again with another form.
    """
    if not isinstance(channel, BinaryOperatorAggregate):
        return channel
    form_named(form)  # Which refuses an unknown one.
    reducer = channel.operator
    if isinstance(reducer, BuiltinFunctionType):
        return channel
    bound = channel.fresh()
    bound.rule = channel.rule._replace(reducer=_under(form, reducer))
    is_history = _is_add_messages(reducer) or any(map(_is_add_messages, referenced(reducer)))
    if is_history and type(channel) is BinaryOperatorAggregate:
        bound.__class__ = _HISTORIES[form]
    return bound


class _PlainHistory(BinaryOperatorAggregate[Any]):
    """A resumed node reads a stored history before any reducer has, so restoring converts it."""

    __slots__ = ()

    form: MessageForm = "plain"

    def from_checkpoint(self, checkpoint: Any) -> Self:
        return super().from_checkpoint(in_form(checkpoint, form_named(self.form)))

    def copy(self) -> Self:
        return super().from_checkpoint(self.value)


class _LangChainHistory(_PlainHistory):
    __slots__ = ()

    form = "langchain"


_HISTORIES = {"plain": _PlainHistory, "langchain": _LangChainHistory}


def _under(form: MessageForm, reducer: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @wraps(reducer, updated=())
    def reduce(value: Any, update: Any) -> Any:
        token = CURRENT_FORM.set(form)
        try:
            return reducer(value, update)
        finally:
            CURRENT_FORM.reset(token)

    return reduce


def _own_code(blueprint: Blueprint) -> Iterator[Any]:
    """The state's classes, annotations and reducers, and the nodes and routers with their tools."""
    yield from blueprint.schemas
    for channel in blueprint.channels.values():
        yield from _types_in(channel.typ)
        yield _reducer(channel)
    branches = [branch for named in blueprint.branches.values() for branch in named.values()]
    sources = [node.action.source for node in blueprint.nodes.values()]
    sources += [branch.action.source for branch in branches]
    for source in {id(source): source for source in sources}.values():
        for value in (source, *referenced(source)):
            yield value.func if type(value) is partial else value
            if getattr(type(value), "__stepwire_kind__", None) == "tools":
                yield from value.tools_by_name.values()


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _reducer(channel: Channel) -> Any:
    return getattr(channel, "operator", None)


def _keywords(reducer: Any) -> dict[str, Any]:
    return reducer.keywords if type(reducer) is partial else {}


def _is_add_messages(reducer: Any) -> bool:
    return (reducer.func if type(reducer) is partial else reducer) is add_messages
