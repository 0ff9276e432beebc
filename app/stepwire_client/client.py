"""Every operation, written once. The blocking client runs this same code."""

from __future__ import annotations

import math
import os
import ssl
from collections.abc import AsyncGenerator, Mapping, Sequence
from time import monotonic
from typing import Any, ClassVar, Self, TypeVar, Unpack
from urllib.parse import quote
from uuid import uuid4

import httpx

from stepwire_client.errors import ClientError, public
from stepwire_client.models import (
    Event,
    Graph,
    Item,
    Model,
    PutOptions,
    ResumeOptions,
    Run,
    RunStatus,
    StartOptions,
    State,
    StreamMode,
    Thread,
    ThreadStatus,
)
from stepwire_client.session import Call, Session, to_json
from stepwire_client.wire import AsyncWire, Wire

M = TypeVar("M", bound=Model)

DEFAULT_URL = "http://127.0.0.1:8000"
RETRY_SECONDS = 60
"""Long enough for a server to drain its runs, stop and start again."""

_HOLD_SECONDS = 25
"""How long one request waits for a run to end. Proxies often close a silent one after 30."""
_RESTART_PAUSE_SECONDS = 0.2
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class AsyncClient:
    """A client for a Stepwire server. Close it when done, or use it in an `async with` block.

    `url` and `api_key` default to `STEPWIRE_URL` and `STEPWIRE_API_KEY`. A call keeps trying for
    `retry_seconds` while the server is away or busy. Other options, such as `timeout`, `verify`
    and `headers`, go to httpx.
    """

    _wire_type: ClassVar[type[Wire]] = AsyncWire

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        retry_seconds: float = RETRY_SECONDS,
        **httpx_options: Any,
    ) -> None:
        base = _base_url(url or os.environ.get("STEPWIRE_URL") or DEFAULT_URL)
        defaults: dict[str, Any] = {
            "timeout": httpx.Timeout(30, connect=5),
            # Each stream holds a connection, and must not keep the calls that steer it waiting.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
        }
        if base.scheme == "http" and base.host in _LOOPBACK:
            # HTTP_PROXY can't lead to this machine, and with no TLS no certificates need loading.
            defaults |= {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
        key = (os.environ.get("STEPWIRE_API_KEY", "") if api_key is None else api_key).strip()
        credentials = {"authorization": f"Bearer {_header('API key', key)}"} if key else {}
        wire = self._wire_type(base_url=base, **defaults | httpx_options)
        wire.http.headers.update(credentials)
        self.url = public(base).rstrip("/")
        self._session = Session(wire, retry_seconds)
        self._edited: dict[str, set[int]] = {}
        """By a thread's path: the pauses that this client's edits left, until it is resumed."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.wire.close()

    async def start(self, graph: str, input: Any = None, **options: Unpack[StartOptions]) -> Run:
        """Start a run, and return as soon as the server has stored it."""
        return await self._begin("/runs", {"graph": graph, "input": input, **options})

    async def run(self, graph: str, input: Any = None, **options: Unpack[StartOptions]) -> Run:
        """Start a run, and return it once it has ended. Its `status` says how."""
        body = {"graph": graph, "input": input, **options}
        return await self.wait(await self._begin("/runs", body, _HOLD_SECONDS))

    async def resume(
        self,
        thread: Thread | Run | str,
        answers: Mapping[str, Any] | None = None,
        **options: Unpack[ResumeOptions],
    ) -> Run:
        """Start a run from where the thread stopped. `answers` are by interrupt id.

        Given a `Run` or a `Thread`, it raises `thread_changed` if someone else has moved the thread
        on since then.
        """
        path = _thread_path(thread)
        pause = None if options.get("checkpoint_id") else await self._pause_of(thread)
        run = await self._begin(f"{path}/resume", {"pause": pause, "answers": answers, **options})
        self._edited.pop(path, None)
        return run

    async def wait(self, run: Run | str, timeout: float | None = None) -> Run:
        """The run once it has ended. After `timeout` seconds this raises, and the run goes on."""
        deadline = math.inf if timeout is None else monotonic() + timeout
        while not (isinstance(run, Run) and run.ended):
            hold = max(min(_HOLD_SECONDS, deadline - monotonic()), 0)
            due = monotonic() + hold
            run = await self._session.ask(
                Call("GET", _run_path(run), {"wait": hold}), Run.from_json
            )
            if not run.ended and monotonic() >= deadline:
                detail = f"Run {run.run_id} is still {run.status} after {timeout:g} s."
                raise ClientError("wait_timeout", detail)
            if not run.ended and monotonic() < due:  # A server that is stopping answers at once.
                await self._session.wire.sleep(_RESTART_PAUSE_SECONDS)
        return run

    def stream(
        self,
        run: Run | str,
        stream_mode: StreamMode | Sequence[StreamMode] | None = None,
        *,
        subgraphs: bool | None = None,
        after: int = 0,
    ) -> AsyncGenerator[Event]:
        """The run's events, from its first or from after an id, up to and including `end`.

        It reconnects by itself, with nothing lost or repeated.
        """
        query = {"stream_mode": stream_mode, "subgraphs": subgraphs}
        return self._session.follow(f"{_run_path(run)}/stream", query, after)

    async def drain(self, run: Run | str, reason: str = "requested") -> Run:
        """Ask the run to stop once its running nodes have finished. `wait` sees it end."""
        call = Call("POST", f"{_run_path(run)}/drain", body={"reason": reason})
        return await self._session.ask(call, Run.from_json)

    async def cancel(self, run: Run | str, *, rollback: bool = False) -> Run:
        """Stop the run now. What it has finished is kept, unless it is rolled back."""
        call = Call("POST", f"{_run_path(run)}/cancel", body={"rollback": rollback})
        return await self._session.ask(call, Run.from_json)

    async def get_run(self, run: Run | str) -> Run:
        return await self._session.ask(Call("GET", _run_path(run)), Run.from_json)

    def runs(
        self,
        *,
        thread_id: str | None = None,
        graph: str | None = None,
        status: RunStatus | None = None,
        output: bool = True,
        page_size: int = 100,
    ) -> AsyncGenerator[Run]:
        """Newest first, fetched a page at a time. With `output=False`, each `output` is None."""
        query = {"thread_id": thread_id, "graph": graph, "status": status, "output": output}
        return self._pages("/runs", query | {"limit": page_size}, "runs", Run)

    def threads(
        self,
        *,
        status: ThreadStatus | None = None,
        graph: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        page_size: int = 100,
    ) -> AsyncGenerator[Thread]:
        """Newest first, fetched a page at a time. Those `interrupted` wait for an answer."""
        items = to_json(metadata).decode() if metadata else None
        query = {"status": status, "graph": graph, "metadata": items, "limit": page_size}
        return self._pages("/threads", query, "threads", Thread)

    async def get_thread(self, thread: Thread | Run | str) -> Thread:
        return await self._session.ask(Call("GET", _thread_path(thread)), Thread.from_json)

    async def delete_thread(self, thread: Thread | Run | str) -> None:
        """Delete the thread with its runs, events and checkpoints."""
        call = Call("DELETE", _thread_path(thread), repeatable=False)
        await self._session.ask(call, lambda _: None)
        self._edited.pop(call.path, None)

    async def state(
        self,
        thread: Thread | Run | str,
        *,
        checkpoint_id: str | None = None,
        ns: str = "",
        subgraphs: bool = False,
    ) -> State:
        """The latest state, or that at a checkpoint."""
        query = {"checkpoint_id": checkpoint_id, "ns": ns, "subgraphs": subgraphs}
        call = Call("GET", f"{_thread_path(thread)}/state", query)
        return await self._session.ask(call, State.from_json)

    async def update_state(
        self,
        thread: Thread | Run | str,
        values: Any,
        *,
        as_node: str | None = None,
        checkpoint_id: str | None = None,
        ns: str = "",
    ) -> State:
        """Make a checkpoint with an update, as if a node had returned it."""
        body = {"values": values, "as_node": as_node, "checkpoint_id": checkpoint_id, "ns": ns}
        call = Call("POST", f"{_thread_path(thread)}/state", body=body, repeatable=False)
        state = await self._session.ask(call, State.from_json)
        if state.pause is not None:
            self._edited.setdefault(_thread_path(thread), set()).add(state.pause)
        return state

    def history(
        self, thread: Thread | Run | str, *, ns: str = "", page_size: int = 20
    ) -> AsyncGenerator[State]:
        """The thread's checkpoints, newest first, fetched a page at a time."""
        query = {"ns": ns, "limit": page_size}
        return self._pages(f"{_thread_path(thread)}/history", query, "checkpoints", State)

    async def put_item(
        self,
        namespace: Sequence[str],
        key: str,
        value: Mapping[str, Any],
        **options: Unpack[PutOptions],
    ) -> None:
        """Put an item into the store that this caller's runs see."""
        body = {"namespace": _labels(namespace), "key": key, "value": value, **options}
        await self._session.ask(Call("PUT", "/store/items", body=body), lambda _: None)

    async def get_item(
        self, namespace: Sequence[str], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        query = {"namespace": ".".join(_labels(namespace)), "key": key, "refresh_ttl": refresh_ttl}
        try:
            return await self._session.ask(Call("GET", "/store/items", query), Item.from_json)
        except ClientError as error:
            if error.code != "item_not_found":
                raise
            return None

    async def delete_item(self, namespace: Sequence[str], key: str) -> None:
        query = {"namespace": ".".join(_labels(namespace)), "key": key}
        await self._session.ask(Call("DELETE", "/store/items", query), lambda _: None)

    async def search_items(
        self,
        prefix: Sequence[str] = (),
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[Item]:
        """The nearest to `query` first, and otherwise the most recently updated."""
        body = {
            "namespace_prefix": _labels(prefix),
            "query": query,
            "filter": filter,
            "limit": limit,
            "offset": offset,
            "refresh_ttl": refresh_ttl,
        }
        call = Call("POST", "/store/search", body=body)
        return await self._session.ask(call, lambda it: list(map(Item.from_json, it["items"])))

    async def namespaces(
        self,
        *,
        prefix: Sequence[str] = (),
        suffix: Sequence[str] = (),
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[list[str]]:
        """Those of the store that hold items, sorted."""
        ends = {"prefix": ".".join(_labels(prefix)), "suffix": ".".join(_labels(suffix))}
        query = {**ends, "max_depth": max_depth, "limit": limit, "offset": offset}
        call = Call("GET", "/store/namespaces", query)
        return await self._session.ask(call, lambda answer: list(answer["namespaces"]))

    async def graphs(self) -> list[Graph]:
        return await self._session.ask(
            Call("GET", "/graphs"), lambda answer: list(map(Graph.from_json, answer["graphs"]))
        )

    async def _pause_of(self, seen: Thread | Run | str) -> int | None:
        """The one that the caller saw, or that only this client's own edits have led to."""
        if isinstance(seen, str):
            return None
        if isinstance(seen, Run) and not seen.ended:
            seen = await self.get_run(seen)
        pause = seen.pause
        while pause is not None and pause + 1 in self._edited.get(_thread_path(seen), ()):
            pause += 1
        return pause

    async def _begin(self, path: str, body: dict[str, Any], wait: float | None = None) -> Run:
        key = _header("idempotency key", str(body.pop("idempotency_key", None) or uuid4()))
        call = Call("POST", path, {"wait": wait}, body, {"idempotency-key": key})
        return await self._session.ask(call, Run.from_json)

    async def _pages(
        self, path: str, query: dict[str, Any], name: str, kind: type[M]
    ) -> AsyncGenerator[M]:
        def read(page: Any) -> tuple[list[M], str | None]:
            return list(map(kind.from_json, page[name])), page["next_cursor"]

        while True:
            items, query["cursor"] = await self._session.ask(Call("GET", path, query), read)
            for item in items:
                yield item
            if query["cursor"] is None:
                return


def _base_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ClientError("invalid_url", f"The server's URL must look like {DEFAULT_URL}.")
    return url


def _header(name: str, value: str) -> str:
    """Checked here, since the error of httpx would quote the value, which may be a secret."""
    if not (value.isascii() and value.isprintable() and value == value.strip()):
        detail = f"The {name} must be printable ASCII, with no space around it."
        raise ClientError("invalid_request", detail)
    return value


def _labels(namespace: Sequence[str]) -> list[str]:
    # In a URL, either mistake would name another namespace.
    if isinstance(namespace, str) or not all(
        isinstance(label, str) and label and "." not in label for label in namespace
    ):
        detail = f"A namespace is a list of labels without periods, not {namespace!r}."
        raise ClientError("invalid_request", detail)
    return list(namespace)


def _run_path(run: Run | str) -> str:
    return f"/runs/{_segment(run if isinstance(run, str) else run.run_id)}"


def _thread_path(thread: Thread | Run | str) -> str:
    return f"/threads/{_segment(thread if isinstance(thread, str) else thread.thread_id)}"


def _segment(id: str) -> str:
    # Even when quoted, these would lead to another route.
    if "/" in id or id in ("", ".", ".."):
        raise ClientError("invalid_request", f"{id!r} can't be the id of a run or a thread.")
    return quote(id, safe="", errors="surrogatepass")
