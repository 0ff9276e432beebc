import json
import random

import pytest

from stepwire.codec import decode, encode
from stepwire.deltas import diff, patch


def delta_size(old, new):
    stored = encode([list(splice) for splice in diff(old, new)])
    buffer = bytearray(old)
    patch(buffer, decode(stored))
    assert buffer == new
    return len(stored)


def message(n):
    return {"role": "user", "text": random.Random(n).randbytes(20).hex(), "meta": "same " * 30}


HISTORY = [message(n) for n in range(500)]
STATE = {"step": 9, "log": HISTORY, "status": "a", "docs": HISTORY[::-1], "done": False}
EDITS = {
    "append": (HISTORY, [*HISTORY, message(-1)]),
    "header grows": (HISTORY[:15], HISTORY[:16]),
    "prepend": (HISTORY[1:], HISTORY),
    "slide": (HISTORY[:-1], HISTORY[1:]),
    "edit in place": (HISTORY, [*HISTORY[:99], message(999), *HISTORY[100:]]),
    "distant": (STATE, STATE | {"step": 1000, "log": [*HISTORY, 1], "status": "bb", "done": True}),
    "repetitive": ([0] * 90000, [1, *[0] * 30000, "a", *[0] * 30000, "b", *[0] * 30001, 2]),
    "equal items": (HISTORY[:1] * 900, [*HISTORY[:1] * 300, "a"] * 3),
}


@pytest.mark.parametrize("dump", [encode, lambda value: json.dumps(value).encode()])
@pytest.mark.parametrize("edit", EDITS)
def test_a_small_edit_gives_a_small_delta(edit, dump):
    old, new = map(dump, EDITS[edit])
    assert delta_size(old, new) < 600
    assert delta_size(new, old) < 600


@pytest.mark.parametrize("alphabet", [b"a", b"ab", bytes(range(256))], ids=len)
def test_any_edits_are_reproduced(alphabet):
    rng = random.Random(0)
    for _ in range(300):
        old = bytes(rng.choices(alphabet, k=rng.choice([0, 60, 70, 300, 6000])))
        new = bytearray(old)
        for _ in range(rng.choice([0, 1, 3, 30])):
            start = rng.randint(0, len(new))
            new[start : start + rng.choice([0, 1, 200])] = rng.randbytes(rng.choice([0, 2, 200]))
        assert delta_size(old, bytes(new)) < len(new) * 1.2 + 20


def test_unrelated_values_are_replaced_whole():
    rng = random.Random(0)
    old, new = rng.randbytes(10**6), rng.randbytes(10**6)
    assert diff(old, new) == [(0, len(old), new)]


def test_an_edit_to_every_item_of_distinct_text_costs_little_more_than_the_edits():
    texts = [random.Random(n).randbytes(80).hex() for n in range(500)]
    old, new = (encode([{"text": text, "id": key} for text in texts]) for key in ("a", "bb"))
    assert delta_size(old, new) < len(new) / 5
