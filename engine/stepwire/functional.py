"""Plain functions as graphs: an `@entrypoint` is the one node, and each `@task` call is stored."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

from stepwire.annotations import signature_hints
from stepwire.cache import BaseCache
from stepwire.channels import EphemeralValue, LastValue
from stepwire.codec import declare_types
from stepwire.constants import END, PREVIOUS, RETURN, START, Write
from stepwire.current import current_attempt
from stepwire.graph.nodes import RunnableNode
from stepwire.graph.pregel import Pregel
from stepwire.messages.forms import MessageForm, callers_form
from stepwire.policies import CachePolicy, Retries, Timeout, retry_policies, timeout_policy
from stepwire.scheduling import Promise
from stepwire.spec.actions import INJECTED, Action, action_for, name_of
from stepwire.spec.graph import Checkpointer
from stepwire.spec.nodes import PregelNode, select

if TYPE_CHECKING:
    from stepwire.store import BaseStore

Returned = TypeVar("Returned")
Saved = TypeVar("Saved")


class TaskFunction:
    """A function whose calls are tasks of the current step. A call returns a future."""

    __stepwire_kind__ = "task"

    def __init__(self, function: Callable[..., Any], node: PregelNode) -> None:
        update_wrapper(self, function)
        self.func = function
        self._node = node

    def __call__(self, *args: Any, **kwargs: Any) -> Promise:
        attempt = current_attempt(f"the task {self._node.name!r}")
        return attempt.call_task(self._node, args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def clear_cache(self, cache: BaseCache) -> None:
        cache.clear([self._node.name])

    async def aclear_cache(self, cache: BaseCache) -> None:
        self.clear_cache(cache)


def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: Retries | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: Timeout | None = None,
) -> Any:
    """Make a function a task: a resume of its caller reuses the results of its calls."""

    def decorate(function: Callable[..., Any]) -> TaskFunction:
        action = action_for(function, skip=0)
        spread = _spreader(function, action.needs)
        declare_types(signature_hints(function)[1])
        forms = [form and spread for form in (action.sync, action.coroutine)]
        node = PregelNode(
            name or name_of(function) or name_of(getattr(function, "func", None)) or "task",
            triggers=(),
            read=select([]),
            actions=(Action(function, forms[0], forms[1], action.needs),),
            write=lambda result: [(RETURN, result)],
            retry=retry_policies(retry_policy),
            cache=cache_policy,
            timeout=timeout_policy(timeout),
        )
        return TaskFunction(function, node)

    return decorate if function is None else decorate(function)


def _spreader(function: Callable[..., Any], needs: tuple[str, ...]) -> Callable[..., Any]:
    """Calls a function with a task's arguments, and with what they leave open of its `needs`."""
    signature = inspect.signature(function) if needs else None

    def spread(call: tuple[tuple[Any, ...], dict[str, Any]], **supplied: Any) -> Any:
        args, kwargs = call
        for name in signature.bind_partial(*args, **kwargs).arguments if signature else ():
            supplied.pop(name, None)
        return function(*args, **kwargs, **supplied)

    return spread


@dataclass(frozen=True)
class entrypoint:
    """Make a function of one input a graph. Its `previous` parameter is what it last saved."""

    checkpointer: Checkpointer = None
    store: BaseStore | None = None
    cache: BaseCache | None = None
    context_schema: Any = None
    cache_policy: CachePolicy | None = None
    retry_policy: Retries | None = None
    timeout: Timeout | None = None
    message_form: MessageForm | None = None

    @dataclass(frozen=True, kw_only=True)
    class final(Generic[Returned, Saved]):
        """Return `value` to the caller, and keep `save` as the next run's `previous`."""

        value: Returned
        save: Saved

    def __call__(self, function: Callable[..., Any]) -> Pregel:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise NotImplementedError(
                "Generators are not supported as entrypoints. To stream, use a `writer`."
            )
        if not inspect.signature(function).parameters:
            raise ValueError("Entrypoint function must have at least one parameter: its input.")
        takes, returns = signature_hints(function)
        declare_types(takes, returns)
        returned, saved = get_args(returns) if get_origin(returns) is self.final else [returns] * 2
        name = name_of(function) or "entrypoint"
        node = RunnableNode(
            name,
            triggers=(START,),
            read=select(START),
            actions=(action_for(function, accepts=(*INJECTED, "previous")),),
            write=_final_writes,
            timeout=timeout_policy(self.timeout),
            writes_to=(END, PREVIOUS),
            is_entrypoint=True,
        )
        return Pregel(
            nodes={name: node},
            channels={
                START: EphemeralValue(takes or Any),
                END: LastValue(returned or Any),
                PREVIOUS: LastValue(saved or Any),
            },
            input_channels=START,
            output_channels=END,
            stream_channels=END,
            stream_mode="updates",
            checkpointer=self.checkpointer,
            store=self.store,
            cache=self.cache,
            cache_policy=self.cache_policy,
            retry_policy=self.retry_policy or (),
            context_schema=self.context_schema,
            message_form=self.message_form or callers_form(),
        )


def _final_writes(result: Any) -> list[Write]:
    if isinstance(result, entrypoint.final):
        return [(END, result.value), (PREVIOUS, result.save)]
    return [(END, result), (PREVIOUS, result)]
