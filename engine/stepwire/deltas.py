"""The difference between two byte strings, as splices that turn the first into the second.

`diff` trims what the two share at both ends, looks for a long run that they share in between, and
repeats on either side of that run. Every scan is one call into C. A budget bounds the work: once
it is spent, what is left is replaced whole. So a delta is always right, and it is small when the
edits are.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import Any

Splice = tuple[int, int, bytes]
"""Replace `old[start:end]` with these bytes. A delta's splices ascend and don't overlap."""

_Gap = tuple[int, int, int, int]
"""A range of `old`, and the range of `new` that takes its place."""
_Driver = tuple[int, int, int]
"""A length, and where that many equal bytes start in each of two strings."""

_TINY = 64
"""Bytes this few are cheaper to store again than to search."""
_BLOCK = 128
"""A mismatch within this many bytes is located by arithmetic, not by halving further."""
_ANCHOR_LENGTHS = (1024, 128, 16)
"""Long anchors go first: a short one may match the boilerplate of the wrong item."""
_NEARBY = 256
_MOST_SEARCHES = 2048
_MOST_PASSES = 4
_SPARE_BYTES = 8 << 20
"""With the passes, how much may be scanned: smaller values can afford a closer look."""
_FEW_SPLICES = 8


def diff(old: bytes, new: bytes) -> list[Splice]:
    """Return the splices with which `patch` turns `old` into `new`."""
    if old == new:
        return []
    if len(new) <= _TINY or len(old) <= _TINY:
        return [(0, len(old), new)]
    view = memoryview(old)
    start = _shared_after(view, new, 0, 0, min(len(old), len(new)))
    # The commonest edit: a list's header changed, perhaps growing by two bytes, and items followed.
    body = start + 4
    if len(old) - body > _TINY:
        for growth in (0, 2):
            if new.startswith(view[body:], body + growth):
                header = (start, body, new[start : body + growth])
                tail = new[len(old) + growth :]
                return [header, (len(old), len(old), tail)] if tail else [header]
    gaps = _narrow(old, new, (start, len(old), start, len(new)))
    return [(i, i_end, new[j:j_end]) for i, i_end, j, j_end in gaps]


def patch(buffer: bytearray, splices: Sequence[Splice | Sequence[Any]]) -> None:
    """Apply a delta in place. Bytes move only when a splice before them changes length."""
    if len(splices) <= _FEW_SPLICES:
        for start, end, replacement in reversed(splices):
            buffer[start:end] = replacement
        return
    # One assignment for all of them, or each would move the whole tail again.
    first = position = splices[0][0]
    pieces: list[bytes | bytearray] = []
    for start, end, replacement in splices:
        pieces += buffer[position:start], replacement
        position = end
    buffer[first:position] = b"".join(pieces)


def _narrow(old: bytes, new: bytes, whole: _Gap) -> list[_Gap]:
    """Split a gap around the runs that it shares, spending the budget on the largest first."""
    view = memoryview(old)
    searches, scannable = _MOST_SEARCHES, _MOST_PASSES * (len(old) + len(new)) + _SPARE_BYTES
    settled: list[_Gap] = []
    pending = [(0, whole, len(old))]  # Minus a gap's size, the gap, and the run found beside it.
    while pending:
        _, (i, i_end, j, j_end), beside = heappop(pending)
        shared = _shared_before(view, new, i_end, j_end, min(i_end - i, j_end - j))
        i_end, j_end = i_end - shared, j_end - shared
        shared = _shared_after(view, new, i, j, min(i_end - i, j_end - j))
        i, j = i + shared, j + shared
        length = 0
        if min(i_end - i, j_end - j) > _TINY and searches and scannable > 0:
            (length, at_old, at_new), scanned = _find_run(old, new, (i, i_end, j, j_end), beside)
            searches, scannable = searches - 1, scannable - scanned
        if length:
            heappush(pending, (j - at_new, (i, at_old, j, at_new), length))
            at_old, at_new = at_old + length, at_new + length
            heappush(pending, (at_new - j_end, (at_old, i_end, at_new, j_end), length))
        elif i < i_end or j < j_end:
            settled.append((i, i_end, j, j_end))
    return sorted(settled)


def _find_run(old: bytes, new: bytes, gap: _Gap, beside: int) -> tuple[_Driver, int]:
    """Return a long run that both sides of a gap hold, and how many bytes were scanned for it."""
    i, i_end, j, j_end = gap
    size = i_end - i
    if size > j_end - j:  # Anchors come from the shorter side, more of which can have survived.
        (length, at_new, at_old), scanned = _find_run(new, old, (j, j_end, i, i_end), beside)
        return (length, at_old, at_new), scanned
    view = memoryview(old)
    best, scanned = (0, 0, 0), 0
    for anchor_length in _ANCHOR_LENGTHS:
        # Where runs have proved short, a long anchor would only waste a scan.
        if 4 * anchor_length > size or anchor_length > max(beside // 4, _ANCHOR_LENGTHS[-1]):
            continue
        room = size - anchor_length
        # Uneven fractions, so that the anchors don't all fall on the edges of equal items.
        for at in (i + room * 8 // 17, i + room // 7, i + room * 9 // 11):
            anchor = view[at : at + anchor_length]
            found = _find_near(new, anchor, (j + at - i, j_end - (i_end - at)), j, j_end)
            if found < 0:
                scanned += j_end - j
                continue
            before = _shared_before(view, new, at, found, min(at - i, found - j))
            after = _shared_after(view, new, at, found, min(i_end - at, j_end - found))
            scanned += before + after + abs(found - j - (at - i))
            best = max(best, (before + after, at - before, found - before))
            if 3 * best[0] >= size:
                return best, scanned
        if best[0]:
            break
    return best, scanned


def _find_near(
    data: bytes, anchor: memoryview, likely: tuple[int, int], low: int, high: int
) -> int:
    """Find an anchor in `data[low:high]`, preferring the likely places: content may repeat."""
    for place in likely:
        if data.startswith(anchor, place):
            return place
    reach = _NEARBY
    while True:
        start, end = max(low, likely[0] - reach), min(high, likely[0] + len(anchor) + reach)
        found = data.find(anchor, start, end)
        if found >= 0 or (start, end) == (low, high):
            return found
        reach *= 16


def _shared_after(old: memoryview, new: bytes, i: int, j: int, limit: int) -> int:
    """Count the bytes, up to `limit`, on which `old[i:]` and `new[j:]` agree."""
    if not limit or old[i] != new[j]:
        return 0
    low, high = 0, limit
    while high - low > _BLOCK:
        middle = _next_cut(low, high, limit)
        if new.startswith(old[i + low : i + middle], j + low):
            low = middle
        else:
            high = middle
    differing = int.from_bytes(old[i + low : i + high]) ^ int.from_bytes(new[j + low : j + high])
    return high - (differing.bit_length() + 7) // 8


def _shared_before(old: memoryview, new: bytes, i: int, j: int, limit: int) -> int:
    """Count the bytes, up to `limit`, on which `old[:i]` and `new[:j]` end alike."""
    if not limit or old[i - 1] != new[j - 1]:
        return 0
    low, high = 0, limit
    while high - low > _BLOCK:
        middle = _next_cut(low, high, limit)
        if new.startswith(old[i - middle : i - low], j - middle):
            low = middle
        else:
            high = middle
    ours = int.from_bytes(old[i - high : i - low], "little")
    theirs = int.from_bytes(new[j - high : j - low], "little")
    return high - ((ours ^ theirs).bit_length() + 7) // 8


def _next_cut(low: int, high: int, limit: int) -> int:
    """Bisect, but try both ends first: most edits are near a header or a closing bracket."""
    if low == 0:
        return _BLOCK
    return high - _BLOCK if (low, high) == (_BLOCK, limit) else min(3 * low, (low + high) // 2)
