"""The blocking client: the async client's code, on a wire that never suspends.

It needs no thread and no event loop, so it works the same in a script, in a notebook and after a
fork, and Ctrl-C reaches it as it does any blocking call.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from stepwire_client.client import RETRY_SECONDS, AsyncClient
from stepwire_client.wire import BlockingWire

P = ParamSpec("P")
T = TypeVar("T")


class _Unsuspending(AsyncClient):
    _wire_type = BlockingWire


def _complete(work: Awaitable[T]) -> T:
    try:
        next(work.__await__())
    except StopIteration as done:
        return cast(T, done.value)
    raise AssertionError("Nothing that the blocking client awaits may suspend.")


def _items(source: AsyncGenerator[T]) -> Generator[T]:
    try:
        while True:
            yield _complete(anext(source))
    except StopAsyncIteration:
        return
    finally:
        _complete(source.aclose())


def _call(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate[Client, P], T]:
    @wraps(method)
    def call(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _complete(method(self._client, *args, **kwargs))

    return call


def _iterate(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate[Client, P], Generator[T]]:
    @wraps(method)
    def iterate(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        return _items(method(self._client, *args, **kwargs))

    return iterate


class Client:
    """`AsyncClient`'s arguments and methods, without `await`. Threads may share one.

    Close it when done, or use it in a `with` block.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        retry_seconds: float = RETRY_SECONDS,
        **httpx_options: Any,
    ) -> None:
        self._client = _Unsuspending(
            url, api_key=api_key, retry_seconds=retry_seconds, **httpx_options
        )
        self.url = self._client.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _call(AsyncClient.close)
    start = _call(AsyncClient.start)
    run = _call(AsyncClient.run)
    resume = _call(AsyncClient.resume)
    wait = _call(AsyncClient.wait)
    stream = _iterate(AsyncClient.stream)
    drain = _call(AsyncClient.drain)
    cancel = _call(AsyncClient.cancel)
    get_run = _call(AsyncClient.get_run)
    runs = _iterate(AsyncClient.runs)
    threads = _iterate(AsyncClient.threads)
    get_thread = _call(AsyncClient.get_thread)
    delete_thread = _call(AsyncClient.delete_thread)
    state = _call(AsyncClient.state)
    update_state = _call(AsyncClient.update_state)
    history = _iterate(AsyncClient.history)
    put_item = _call(AsyncClient.put_item)
    get_item = _call(AsyncClient.get_item)
    delete_item = _call(AsyncClient.delete_item)
    search_items = _call(AsyncClient.search_items)
    namespaces = _call(AsyncClient.namespaces)
    graphs = _call(AsyncClient.graphs)
