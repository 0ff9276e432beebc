"""Turns what a node returns into writes: updates to the state, and triggers for the next nodes."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from stepwire.constants import END, MISSING, ROOT, SENDS, START, Write
from stepwire.control import Command, Send
from stepwire.errors import InvalidGraphError, InvalidUpdateError
from stepwire.signals import ParentCommand


class WriteMapper:
    def __init__(self, keys: Collection[str], trigger_writes: Mapping[str, Write]) -> None:
        self.keys = keys
        """The channels that an update may write. Its other keys are ignored."""
        self.trigger_writes = trigger_writes
        """For each node, the write that makes it run."""

    def writes(self, result: Any) -> list[Write]:
        if type(result) is dict and ROOT not in self.keys:
            keys = self.keys
            return [item for item in result.items() if item[0] in keys]
        if isinstance(result, Command):
            return self._command(result)
        if isinstance(result, Send):
            return self.route(result)
        if isinstance(result, list | tuple) and any(isinstance(item, Command) for item in result):
            if upward := [item for item in result if _is_for_parent(item)]:
                raise ParentCommand(*upward)
            return [write for item in result for write in self.writes(item)]
        return self._update(result)

    def route(self, destinations: Any) -> list[Write]:
        if type(destinations) is str and destinations in self.trigger_writes:
            return [self.trigger_writes[destinations]]
        if not isinstance(destinations, list | tuple):
            destinations = (destinations,)
        writes: list[Write] = []
        for destination in destinations:
            if isinstance(destination, Send):
                self._trigger_write(destination.node, "Send")
                writes.append((SENDS, destination))
            elif destination != END:
                writes.append(self._trigger_write(destination, "go"))
        return writes

    def _trigger_write(self, node: Any, verb: str) -> Write:
        if isinstance(node, str) and node in self.trigger_writes:
            return self.trigger_writes[node]
        never_a_node = node is None or node == START
        raise (InvalidGraphError if never_a_node else InvalidUpdateError)(
            f"Can't {verb} to {node!r}: the graph has no such node. "
            f"Its nodes are {sorted(self.trigger_writes)}."
        )

    def _command(self, command: Command[Any]) -> list[Write]:
        if _is_for_parent(command):
            raise ParentCommand(command)
        update = command.update
        if ROOT not in self.keys and isinstance(update, list | tuple):
            writes = self._known(update)
        else:
            writes = self._update(update)
        return writes + self.route(command.goto or ())

    def _update(self, update: Any) -> list[Write]:
        if update is None:
            return []
        if ROOT in self.keys:
            return [(ROOT, update)]
        if isinstance(update, Mapping):
            return self._known(update.items())
        if dataclasses.is_dataclass(update) and not isinstance(update, type):
            fields = dataclasses.fields(update)
            return self._known((field.name, getattr(update, field.name)) for field in fields)
        if hasattr(update, "model_fields_set"):
            return self._known(_model_items(update))
        if names := getattr(type(update), "__annotations__", None):
            return self._known(
                (name, getattr(update, name)) for name in names if hasattr(update, name)
            )
        raise InvalidUpdateError(
            f"Expected dict, got {update!r:.200}. A node returns a dict of the keys that it "
            "changes, an instance of the state's class, a Command, or None."
        )

    def _known(self, items: Iterable[Write]) -> list[Write]:
        return [(key, value) for key, value in items if key in self.keys]


def _is_for_parent(result: Any) -> bool:
    return isinstance(result, Command) and result.graph == Command.PARENT


def _model_items(model: Any) -> Iterable[Write]:
    """A model's fields, less those that were left at a default of None."""
    for name, field in type(model).model_fields.items():
        value = getattr(model, name, MISSING)
        unset = value is None and field.default is None and name not in model.model_fields_set
        if value is not MISSING and not unset:
            yield name, value
