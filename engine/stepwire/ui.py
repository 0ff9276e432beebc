"""Components that a node asks a client to show: sent as `custom` events, and kept in the state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from stepwire.current import current_attempt
from stepwire.messages import new_id
from stepwire.pregel.task_attempt import TaskAttempt


class UIMessage(TypedDict):
    type: Literal["ui"]
    id: str
    name: str
    props: dict[str, Any]
    metadata: dict[str, Any]


class RemoveUIMessage(TypedDict):
    type: Literal["remove-ui"]
    id: str


AnyUIMessage: TypeAlias = UIMessage | RemoveUIMessage


def push_ui_message(
    name: str,
    props: dict[str, Any],
    *,
    id: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    message: Any = None,
    state_key: str | None = "ui",
    merge: bool = False,
) -> UIMessage:
    """Show the component `name`, beside the chat's `message` if one is given.

    A known `id` replaces that component, or with `merge` only the given `props` of it.
    """
    attempt = current_attempt("push_ui_message()")
    # Clients expect these keys. A task's config has no run id or run name to put in them.
    about = {"merge": merge, "run_id": None, "tags": attempt.config.get("tags"), "name": None}
    about.update(metadata or {})
    beside = message.get("id") if isinstance(message, Mapping) else getattr(message, "id", None)
    if beside:
        about["message_id"] = beside
    component = UIMessage(type="ui", id=id or new_id(), name=name, props=props, metadata=about)
    _publish(attempt, component, state_key)
    return component


def delete_ui_message(id: str, *, state_key: str | None = "ui") -> RemoveUIMessage:
    """Stop showing the component that has this id."""
    removal = RemoveUIMessage(type="remove-ui", id=id)
    _publish(current_attempt("delete_ui_message()"), removal, state_key)
    return removal


def ui_message_reducer(
    left: list[AnyUIMessage] | AnyUIMessage, right: list[AnyUIMessage] | AnyUIMessage
) -> list[AnyUIMessage]:
    """Return the components of `left`, with those of `right` added, changed or removed by id."""
    by_id: dict[str, Any] = {item["id"]: item for item in _as_list(left)}
    removed = set()
    for change in _as_list(right):
        key = change["id"]
        if change.get("type") != "remove-ui":
            removed.discard(key)
            merges = key in by_id and change.get("metadata", {}).get("merge")
            by_id[key] = (
                change | {"props": by_id[key]["props"] | change["props"]} if merges else change
            )
        elif key in by_id:
            removed.add(key)
        else:
            raise ValueError(f"Can't delete the UI message {key!r}: that ID doesn't exist.")
    return [item for key, item in by_id.items() if key not in removed]


def _publish(attempt: TaskAttempt, change: AnyUIMessage, state_key: str | None) -> None:
    """As with a node's update, a key that the state lacks is ignored."""
    attempt.writer(change)
    if state_key and state_key in attempt.run.graph.channels:
        attempt.extra_writes.append((state_key, change))


def _as_list(items: Any) -> list[Any]:
    return items if isinstance(items, list) else [items]
