"""Values to bytes and back: equal and of the same type, or refused when written.

A value made of msgpack's own types is stored as plain msgpack. Any other object becomes a
*tagged array*: its first item is a marker that says how to read the rest. The marker of a
user's class is a digest of its *shape* (its name and its fields' names), and each shape is
spelled out once, in a table in front of the value:

    0xC1, the table's length in four bytes, the table, the value

So every field is stored but no name is repeated, and a tagged array's bytes depend neither on its
place nor on its neighbours. That keeps the deltas between two encodings small.
"""

from stepwire.codec.histories import encode_after
from stepwire.codec.names import register_types
from stepwire.codec.wire import decode, encode

__all__ = ["decode", "encode", "encode_after", "register_types"]
