"""Streams a model's reply from any SDK, with no LangChain."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping
from typing import Any, overload

from stepwire.messages import CHUNK, Reply, new_id
from stepwire.messages.wire import CALL_EXTRAS, REASONING_FIELDS, call_extras, wire_to_plain
from stepwire.plain_message import PlainMessage
from stepwire.pregel.messages_mode import NOSTREAM, sent_ids
from stepwire.pregel.task_attempt import CURRENT


@overload
def stream_message(
    pieces: AsyncIterable[Any], **fields: Any
) -> Coroutine[Any, Any, PlainMessage]: ...
@overload
def stream_message(pieces: Iterable[Any], **fields: Any) -> PlainMessage: ...
def stream_message(pieces: Any, **fields: Any) -> Any:
    """Send a reply's pieces to the `messages` stream as they come, and return the whole message.

    A piece is text, a chunk of OpenAI's chat completions, or such a chunk's `delta`. `fields`,
    such as `name` or `id`, are put on the message. If `pieces` is async, await the result.
    """
    reply = _Reply(fields)
    if isinstance(pieces, AsyncIterable):
        return _read_async(pieces, reply)
    for piece in [pieces] if isinstance(pieces, str) else pieces:
        reply.add(piece)
    return reply.finish()


async def _read_async(pieces: AsyncIterable[Any], reply: _Reply) -> PlainMessage:
    async for piece in pieces:
        reply.add(piece)
    return reply.finish()


class _Reply:
    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = {"role": "assistant", **fields, "id": fields.get("id") or new_id()}
        self._reply = Reply(self._fields)
        self._text: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[int | None, dict[str, Any]] = {}
        """The tool call that a fragment with each of the provider's indexes continues."""
        self._ending: dict[str, Any] = {}
        self._attempt = attempt = CURRENT.get()
        self._emit: Callable[[PlainMessage], None] | None = None
        if (
            attempt
            and "messages" in attempt.run.modes
            and NOSTREAM not in attempt.config.get("tags", ())
        ):
            send, metadata = attempt.sender("messages"), attempt.metadata
            self._emit = lambda chunk: send((chunk, metadata))
            sent_ids(attempt.run).add(self._fields["id"])

    def add(self, piece: Any) -> None:
        if attempt := self._attempt:
            if not attempt.alive:
                raise asyncio.CancelledError  # A sync node stops reading a reply nobody wants.
            if attempt.events_are_progress:
                attempt.heartbeat()
        if isinstance(piece, str):
            if piece:
                self._send(piece, [])
        elif piece is not None:
            self._add_delta(self._delta(piece))

    def finish(self) -> PlainMessage:
        self._send("", [], self._ending | {"chunk_position": "last"})
        message = wire_to_plain(self._reply.message())
        message.update(self._fields | self._ending)
        return message

    def _add_delta(self, delta: Mapping[str, Any]) -> None:
        text = delta.get("content") or delta.get("refusal") or ""
        extras = {key: delta[key] for key in delta if key not in _READ_KEYS and delta[key]}
        fragments = []
        for call in delta.get("tool_calls") or ():
            fragments.append(self._fragment(call))
            if others := call_extras(call):
                call_id = self._call_at[call.get("index")]["id"]
                extras.setdefault(CALL_EXTRAS, {})[call_id] = others
        if text or fragments or extras:
            self._send(text, fragments, {"additional_kwargs": extras} if extras else None)

    def _send(
        self, content: Any, fragments: list[dict[str, Any]], more: Mapping[str, Any] | None = None
    ) -> None:
        chunk = PlainMessage(
            self._fields,
            type=CHUNK,
            content=content,
            tool_call_chunks=fragments,
            chunk_position=None,
        )
        if more:
            chunk.update(more)
        if more or fragments or type(content) is not str:
            self._assemble(chunk)
        else:
            self._text.append(content)
        if self._emit:
            self._emit(chunk)

    def _assemble(self, chunk: PlainMessage) -> None:
        """A run of tokens that are only text is added as one, which spares each of them a call."""
        if self._text:
            self._reply.add({"type": CHUNK, "content": "".join(self._text)})
            self._text.clear()
        self._reply.add(chunk)

    def _delta(self, piece: Any) -> Mapping[str, Any]:
        fields = piece.model_dump() if hasattr(piece, "model_dump") else piece
        if not isinstance(fields, Mapping) or (fields and _DELTA_KEYS.isdisjoint(fields)):
            raise TypeError(
                "A piece of a message is a string, or a chunk or delta of OpenAI's chat "
                f"completions, not {piece!r:.200}."
            )
        if usage := fields.get("usage"):
            self._ending["usage_metadata"] = {
                ours: usage.get(theirs) or 0 for ours, theirs in _USAGE_NAMES.items()
            }
        for choice in fields.get("choices") or ():
            if not choice.get("index"):
                if reason := choice.get("finish_reason"):
                    self._ending["response_metadata"] = {"finish_reason": reason}
                return choice.get("delta") or {}
        return {} if "choices" in fields else fields

    def _fragment(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Clients join fragments by index, so each call gets one index, and its id and name once.

        Some providers repeat the id and the name, omit the index, or give every call the same.
        """
        function, given_id = given.get("function") or {}, given.get("id")
        call = self._call_at.get(given.get("index"))
        announced = None
        if call is None or (given_id and given_id != call["id"]):
            announced = given_id or f"call_{new_id()[-12:]}"
            call = self._call_at[given.get("index")] = {"id": announced, "index": len(self._calls)}
            self._calls.append(call)
        name = function.get("name") if function.get("name") != call.get("name") else None
        call["name"] = name or call.get("name")
        return {
            "name": name or None,
            "args": function.get("arguments") or "",
            "id": announced,
            "index": call["index"],
            "type": "tool_call_chunk",
        }


_READ_KEYS = frozenset({"choices", "usage", "role", "content", "refusal", "tool_calls"})
"""A delta's other keys, its reasoning among them, become fields of the message."""
_DELTA_KEYS = _READ_KEYS.union(REASONING_FIELDS)
_USAGE_NAMES = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "total_tokens": "total_tokens",
}
