"""Encoding a list of messages or models again, at the price of what was appended to it.

Tagging each item takes Python code. To see that the old items are as they were takes
none: their *outline* is what they hold, packed as it is. Any edit in place changes the outline,
and then the whole list is encoded. The one that doesn't, of `bytes` into an equal `bytearray` or
back, leaves an equal value.
"""

from __future__ import annotations

from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from stepwire.codec.names import is_model_class
from stepwire.codec.wire import concatenate, encode, pack_items
from stepwire.plain_message import PlainMessage

_WORTH_AN_OUTLINE = 16
"""Fewer items are quicker to encode again."""
_SET_SIZE = 216

_contents = attrgetter("__dict__", "__pydantic_extra__", "__pydantic_private__")
_fields_set = attrgetter("__pydantic_fields_set__")


class _Outline(NamedTuple):
    classes: list[type]
    fields_sets: list[set[str]]
    contents: bytes


class _History(bytes):
    """An encoded list that knows the outline of the items that it was made of."""

    outline: _Outline

    def __sizeof__(self) -> int:
        return len(self) + len(self.outline.contents) + _SET_SIZE * len(self.outline.fields_sets)


def encode_after(earlier: bytes | None, value: list[Any]) -> bytes:
    """Return `encode(value)`, given what this function returned for an earlier form of it."""
    if len(value) < _WORTH_AN_OUTLINE or not (outline := _outline(value)):
        return encode(value)
    if type(earlier) is _History and _begins_with(outline, earlier.outline):
        kept = earlier.outline.fields_sets
        history = _History(concatenate(earlier, encode(value[len(earlier.outline.classes) :])))
    else:
        kept, history = [], _History(encode(value))
    # The sets are the models' own, which an assignment to a field would change.
    outline.fields_sets[:] = [*kept, *map(set, outline.fields_sets[len(kept) :])]
    history.outline = outline
    return history


def _outline(items: list[Any]) -> _Outline | None:
    if type(items[0]) is not PlainMessage and not is_model_class(type(items[0])):
        return None
    classes = list(map(type, items))
    if (distinct := set(classes)) == {PlainMessage}:
        sets, contents = [], list(map(dict.copy, items))
    elif all(map(is_model_class, distinct)):
        sets = list(map(_fields_set, items))
        contents = list(chain.from_iterable(map(_contents, items)))
    else:
        return None
    packed = pack_items(contents)
    return None if packed is None else _Outline(classes, sets, packed)


def _begins_with(whole: _Outline, part: _Outline) -> bool:
    count = len(part.classes)
    return (
        whole.contents.startswith(part.contents)
        and whole.classes[:count] == part.classes
        and whole.fields_sets[:count] == part.fields_sets
    )
