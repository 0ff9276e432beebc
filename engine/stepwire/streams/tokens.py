"""Streams a model's reply from any SDK, with no LangChain."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping
from typing import Any, overload

from stepwire.messages import CHUNK, new_id, parse_tool_calls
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


def join_chunks(chunks: list[PlainMessage]) -> PlainMessage:
    """The message that a reply's chunks add up to."""
    message = PlainMessage(chunks[-1], content="".join(chunk["content"] for chunk in chunks))
    for key in ("type", "tool_call_chunks", "chunk_position"):
        del message[key]
    by_index: dict[int, list[dict[str, Any]]] = {}
    for chunk in chunks:
        for fragment in chunk["tool_call_chunks"]:
            by_index.setdefault(fragment["index"], []).append(fragment)
    calls = parse_tool_calls(
        {key: "".join(part[key] or "" for part in parts) for key in ("name", "args", "id")}
        for parts in by_index.values()
    )
    message.update({key: found for key, found in calls.items() if found})
    return message


class _Reply:
    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = {"role": "assistant", **fields, "id": fields.get("id") or new_id()}
        self._chunks: list[PlainMessage] = []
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
        if isinstance(piece, str | None):
            text, fragments = piece, []
        else:
            delta = self._delta(piece)
            text = delta.get("content") or delta.get("refusal")
            fragments = [self._fragment(call) for call in delta.get("tool_calls") or ()]
        if text or fragments:
            self._send(text or "", fragments, None)

    def finish(self) -> PlainMessage:
        self._fields |= self._ending
        self._send("", [], "last")
        return join_chunks(self._chunks)

    def _send(self, text: str, fragments: list[dict[str, Any]], position: str | None) -> None:
        chunk = PlainMessage(
            self._fields,
            type=CHUNK,
            content=text,
            tool_call_chunks=fragments,
            chunk_position=position,
        )
        self._chunks.append(chunk)
        if self._emit:
            self._emit(chunk)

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
        return fields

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


_DELTA_KEYS = frozenset(
    {"choices", "usage", "role", "content", "refusal", "tool_calls", "reasoning_content"}
)
_USAGE_NAMES = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "total_tokens": "total_tokens",
}
