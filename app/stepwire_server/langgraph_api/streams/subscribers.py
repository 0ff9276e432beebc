"""Chooses the protocol events that a subscription has asked for, and writes each as a frame."""

from __future__ import annotations

from functools import lru_cache, partial
from time import time_ns

from stepwire_server.json_text import Fragment, dumps, loads
from stepwire_server.langgraph_api.bodies import SubscriptionQuery
from stepwire_server.langgraph_api.messages import wire_json
from stepwire_server.langgraph_api.streams.protocol_event import Namespace, ProtocolEvent
from stepwire_server.storage.events import Event


class Subscriber:
    def __init__(self, subscription: SubscriptionQuery, run_id: str) -> None:
        self._since = subscription.since
        self._channels = frozenset(subscription.channels)
        self._by_name = any(channel.startswith("custom:") for channel in self._channels)
        self._template = lru_cache(1024)(partial(_template, subscription, run_id))

    def frame(self, event: ProtocolEvent, seq: int) -> bytes:
        """Empty if the event is not wanted."""
        method, ns, data, node = event
        if seq <= self._since or not self._is_on_a_channel(event):
            return b""
        if (template := self._template(method, ns, node)) is None:
            return b""
        text = _translated(data) if isinstance(data, Event) else dumps(data)
        return template % (seq, seq, time_ns() // 10**6, text, seq)

    def _is_on_a_channel(self, event: ProtocolEvent) -> bool:
        if event.method.partition(".")[0] in self._channels:
            return True
        is_candidate = self._by_name and event.method == "custom"
        return is_candidate and f"custom:{_custom_name(event.data)}" in self._channels


def _template(
    subscription: SubscriptionQuery, run_id: str, method: str, ns: Namespace, node: str | None
) -> bytes | None:
    """What the frames from one source have in common, or None if its namespace is not wanted."""
    depth = subscription.depth
    if not any(
        _starts_with(ns, prefix) and (depth is None or len(ns) - len(prefix) <= depth)
        for prefix in subscription.namespaces or [()]
    ):
        return None
    source = dumps({"namespace": ns} | ({"node": node} if node else {}))[1:-1].decode()
    return (
        f"event: {method}\n"
        # Clients read the run's id from this form of `event_id`.
        f'data: {{"type":"event","event_id":"synth:{run_id}:%d","seq":%d,"method":"{method}",'
        f'"params":{{{source.replace("%", "%%")},"timestamp":%d,"data":%b}}}}\n'
        "id: %d\n\n"
    ).encode()


def _starts_with(ns: Namespace, prefix: Namespace) -> bool:
    """A segment of the prefix without a task's id stands for every task of that node."""
    return len(ns) >= len(prefix) and all(
        wanted in (segment, segment.partition(":")[0])
        for segment, wanted in zip(ns, prefix, strict=False)
    )


def _custom_name(event: Event) -> str | None:
    may_have_one = event.data.startswith(b"{") and b'"name":' in event.data
    name = loads(event.data).get("name") if may_have_one else None
    return name if isinstance(name, str) else None


def _translated(event: Event) -> bytes:
    if event.mode == "custom":
        if name := _custom_name(event):
            return dumps({"payload": Fragment(event.data), "name": name})
        return b'{"payload":%b}' % event.data
    if event.mode != "checkpoints":
        return wire_json(event.mode, event.data)
    report = loads(event.data)
    ids = {
        name: report[key]["configurable"]["checkpoint_id"]
        for name, key in (("id", "config"), ("parent_id", "parent_config"))
        if report.get(key)
    }
    return dumps(ids | {name: report["metadata"][name] for name in ("step", "source")})
