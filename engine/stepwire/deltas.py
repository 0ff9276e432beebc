"""The difference between two byte strings, as splices that turn the first into the second.

`diff` walks both strings from the left. It skips what they share, and at each disagreement looks
for the nearest place where they agree again. Every scan is one call into C, and a budget bounds
the bytes searched and the splices made: when it is spent, what remains is replaced whole. So the
result is always right, and it is small when the edits are.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

Splice = tuple[int, int, bytes]
"""Replace `old[start:end]` with these bytes. A delta's splices ascend and don't overlap."""

_TINY = 64
"""A value this short is cheaper to store again than to compare."""
_ANCHOR = 24
"""How many bytes must agree for two places to be taken as the same."""
_CONVINCING = 512
"""An agreement this long ends the search for a better one."""
_BLOCK = 256
_SEARCH_COST = 256
"""What a search costs besides the bytes it scans, in bytes."""


def diff(old: bytes, new: bytes) -> list[Splice]:
    """Return the splices with which `patch` turns `old` into `new`."""
    if len(new) <= _TINY or len(old) <= _TINY:
        return [] if old == new else [(0, len(old), new)]
    return _Differ(old, new).splices()


def patch(buffer: bytearray, splices: Iterable[Splice | Sequence[Any]]) -> None:
    """Apply a delta in place. Bytes move only when a splice before them changes length."""
    resizing = []
    for start, end, replacement in splices:
        if end - start == len(replacement):
            buffer[start:end] = replacement
        else:
            resizing.append((start, end, replacement))
    if not resizing:
        return
    # One assignment for all of them, or each would move the whole tail again.
    first = position = resizing[0][0]
    pieces: list[bytes | bytearray] = []
    for start, end, replacement in resizing:
        pieces += buffer[position:start], replacement
        position = end
    buffer[first:position] = b"".join(pieces)


class _Differ:
    """One comparison. Throughout, `i` is a position in `old` and `j` one in `new`."""

    __slots__ = ("budget", "new", "old", "view")

    def __init__(self, old: bytes, new: bytes) -> None:
        self.old = old
        self.new = new
        self.view = memoryview(old)
        self.budget = 8 * (len(old) + len(new)) + 65536

    def splices(self) -> list[Splice]:
        old, new = self.old, self.new
        found: list[Splice] = []
        i = j = self.shared_after(0, 0)
        while i < len(old) and j < len(new):
            next_i, next_j, length = self.realign(i, j)
            found.append((i, next_i, new[j:next_j]))
            i, j = next_i + length, next_j + length
        if i < len(old) or j < len(new):
            found.append((i, len(old), new[j:]))
        return found

    def shared_after(self, i: int, j: int) -> int:
        """Count the bytes on which `old[i:]` and `new[j:]` agree."""
        view, new = self.view, self.new
        low, high = 0, min(len(view) - i, len(new) - j)
        if new.startswith(view[i : i + high], j):
            return high
        # An edit is most often near one end: in a header, or before the closing brackets.
        middle = _BLOCK
        while high - low > _BLOCK:
            if not new.startswith(view[i + low : i + middle], j + low):
                high = middle
                middle = (low + high) // 2
            else:
                low = middle
                middle = high - _BLOCK if low == _BLOCK else (low + high) // 2
        ours = int.from_bytes(self.old[i + low : i + high])
        theirs = int.from_bytes(new[j + low : j + high])
        return high - ((ours ^ theirs).bit_length() + 7) // 8

    def shared_before(self, i: int, j: int, limit: int) -> int:
        """Count the bytes, up to `limit`, on which `old[:i]` and `new[:j]` end alike."""
        low, high = 0, limit
        while high - low > _BLOCK:
            middle = (low + high) // 2 if low else _BLOCK
            if self.new.startswith(self.view[i - middle : i - low], j - middle):
                low = middle
            else:
                high = middle
        ours = int.from_bytes(self.old[i - high : i - low], "little")
        theirs = int.from_bytes(self.new[j - high : j - low], "little")
        return high - ((ours ^ theirs).bit_length() + 7) // 8

    def realign(self, i: int, j: int) -> tuple[int, int, int]:
        """From a disagreement, find where the strings next agree, and for how many bytes."""
        old, new = self.old, self.new
        rest = min(len(old) - i, len(new) - j)
        length = self.shared_before(len(old), len(new), rest)
        return len(old) - length, len(new) - length, length
