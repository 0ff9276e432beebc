import collections
import dataclasses
import threading

import pydantic
import pytest

pytest.importorskip("langchain_core")

from langchain_core.messages import AIMessage

from stepwire.copying import copy_containers

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    item: object


class Model(pydantic.BaseModel, extra="allow"):
    item: object = None


class Tagged(dict):
    def __init__(self, tag):
        self.tag = tag


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda item: {"a": [(item,)]}, lambda value: value["a"][0][0]),
        (lambda item: Pair(1, item), lambda value: value.right),
        (lambda item: collections.deque([item], 2), lambda value: value[0]),
        (lambda item: collections.OrderedDict(a=item), lambda value: value["a"]),
        (
            lambda item: collections.defaultdict(list, a=item),
            lambda value: value["b"] or value["a"],
        ),
        (lambda item: collections.ChainMap({"a": item}), lambda value: value["a"]),
        (Frozen, lambda value: value.item),
        (Tagged, lambda value: value.tag),
        (lambda item: Model(item=item), lambda value: value.item),
        (lambda item: Model(other=item), lambda value: value.other),
        (lambda item: AIMessage("", other=item), lambda value: value.other),
    ],
)
def test_containers_are_copied_and_opaque_objects_shared(wrap, unwrap):
    lock = threading.Lock()
    original = wrap([lock, {1}])
    copy = copy_containers(original)
    assert (copy, type(copy)) == (original, type(original))
    assert unwrap(copy)[0] is lock
    unwrap(copy).pop().add(2)
    assert unwrap(original) == [lock, {1}]


def test_cycles_and_sharing_are_kept():
    model = Model(item=[])
    model.item += [model, (model.item,)]
    copy = copy_containers(model)
    assert copy is not model
    assert copy.item[0] is copy
    assert copy.item[1][0] is copy.item


def test_depth_is_no_limit():
    value = innermost = []
    for _ in range(5000):
        value = [value]
    copy = copy_containers(value)
    while copy:
        [copy] = copy
    assert copy is not innermost


@pytest.mark.parametrize("last", [0, [0]])
def test_many_rows_are_copied_and_stay_shared_among_themselves(last):
    rows = [{"n": n} for n in [*range(20), last]]
    value = {"first": rows[0], "rows": rows * 2}
    copy = copy_containers(value)
    assert copy == value
    assert copy["first"] is copy["rows"][0] is copy["rows"][21]
    assert not set(map(id, copy["rows"])) & set(map(id, rows))
    assert last == 0 or copy["rows"][-1]["n"] is not last
