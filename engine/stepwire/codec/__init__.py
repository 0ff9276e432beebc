"""Values to bytes and back: equal and of the same type, or refused when written.

A value made of msgpack's own types is stored as plain msgpack. Any other object becomes a
*tagged array*: its first item is a marker that says how to read the rest. The marker of a
user's class is a digest of its *shape* (its name and its fields' names), and each shape is
spelled out once, in a table in front of the value:

    0xC1, the table's length in four bytes, the table, the value

So every field is stored but no name is repeated, and a tagged array's bytes depend neither on its
place nor on its neighbours. That keeps the deltas between two encodings small.

`wire` drives msgpack, and `dispatch` picks a class's writer and a shape's reader from these:

    registry     what `register_type` was told, by users and by `libraries`
    standard     the standard library's types
    records      dataclasses, models, named tuples and enums
    exceptions   errors, which are stored in part rather than refused
    objects      subclasses of built-in types, and other objects that are only data
"""

from stepwire.codec.declared import declare_types
from stepwire.codec.histories import encode_after
from stepwire.codec.registry import register_type, registration_of
from stepwire.codec.wire import decode, encode

__all__ = ["declare_types", "decode", "encode", "encode_after", "register_type", "registration_of"]
