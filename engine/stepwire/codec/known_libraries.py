"""The closed list of libraries that the codec knows, and imports once it meets their values.

A stored name only chooses among the modules that are written here. So a fresh process reads an
array or a model's reply before any of its own code has imported that library.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

_REGISTERED = frozenset({"anthropic", "dateutil", "numpy", "openai", "pandas", "pyarrow", "pytz"})
"""The libraries that have a module in `libraries`, which calls `register_type`."""

_MODULES = {
    "anthropic": "types types.beta types.messages lib.streaming pagination",
    "dateutil": "tz relativedelta rrule",
    "langchain_core": "messages.utils documents.base prompt_values agents outputs.chat_generation "
    "outputs.chat_result outputs.llm_result exceptions runnables.utils prompts.chat",
    "openai": "types types.chat types.responses types.audio types.beta types.beta.threads "
    "types.conversations types.realtime types.vector_stores "
    "lib.streaming.chat lib.streaming.responses pagination",
    "pydantic": "types networks root_model v1",
    "pydantic_core": "_pydantic_core",
}
"""The modules that load the classes which a library stores under their own names."""

_DATA_CLASSES = {
    "dateutil": ("relativedelta", "weekday", "rrule"),
    "langgraph": ("Send", "Item", "SearchItem"),
    "pydantic": ("NameEmail", "Color"),
}
"""The classes whose attributes are all of their value, though nothing in them says so."""


def load_registrations(name: str) -> None:
    """Register the types of the library that a dotted name begins with, if it is a known one."""
    if (library := _library(name)) in _REGISTERED:
        import_module(f"stepwire.codec.libraries.{library}")


def registered_class(cls: type) -> type:
    """Return the class whose registration serves `cls`. pytz makes a subclass for each zone."""
    return cls.__mro__[1] if cls.__module__ == "pytz.tzfile" else cls


def modules_of(name: str) -> Iterator[ModuleType]:
    """Import, one at a time, the listed modules of the library that a dotted name begins with."""
    library = _library(name)
    for module in _MODULES.get(library, "").split():
        try:
            yield import_module(f"{library}.{module}")
        except ImportError:  # The library isn't installed, or this version has no such module.
            continue


def is_library_data(cls: type) -> bool:
    return cls.__name__ in _DATA_CLASSES.get(_library(cls.__module__), ())


def _library(name: str) -> str:
    return str(name).partition(".")[0]
