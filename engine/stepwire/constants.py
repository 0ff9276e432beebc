"""Reserved names, and the marker for an absent value."""

from enum import Enum
from typing import Any, Final, Literal, TypeAlias

START: Final = "__start__"
END: Final = "__end__"
INTERRUPT: Final = "__interrupt__"

ROOT: Final = "__root__"
"""The one channel of a state that is a single value, with no keys."""
SENDS: Final = "__sends__"
"""Where a task writes the `Send`s that become the next step's push tasks."""
RETURN: Final = "__return__"
"""Where a `@task` writes its result."""
PREVIOUS: Final = "__previous__"
"""Where an entrypoint keeps the value that its next run receives."""

VALIDATED: Final = "__validated__"
"""Among a run's values: the model that validation made of them, for one node's input."""

PULL: Final = "__pregel_pull"
PUSH: Final = "__pregel_push"

NS_SEPARATOR: Final = "|"
ID_SEPARATOR: Final = ":"


class Missing(Enum):
    """No value at all, where None is a value like any other."""

    MISSING = "missing"

    def __repr__(self) -> str:
        return "MISSING"


MISSING: Final = Missing.MISSING

Write: TypeAlias = tuple[str, Any]
"""A channel's name, and a value written to it."""
Config: TypeAlias = dict[str, Any]
Durability: TypeAlias = Literal["sync", "async", "exit"]
StreamMode: TypeAlias = Literal[
    "values", "updates", "messages", "custom", "tools", "checkpoints", "tasks", "debug"
]
