"""Stored values after a deploy has changed, moved or registered their classes."""

import sys
import threading
from types import ModuleType

import pytest

from stepwire import CodecError, RecordedError, register_type
from stepwire.cache import default_cache_key
from stepwire.codec import declare_types, decode, encode
from stepwire.copying import copy_containers

PRELUDE = """
import dataclasses, enum, typing, pydantic, pydantic.v1
class V2(pydantic.BaseModel): pass
class V1(pydantic.v1.BaseModel): pass
class Open(pydantic.BaseModel, extra="allow"): pass
"""
HEADS = [
    "class User(V2):",
    "class User(V1):",
    "class User(typing.NamedTuple):",
    "@dataclasses.dataclass\nclass User:",
    "@dataclasses.dataclass(slots=True)\nclass User:",
]


@pytest.fixture
def deploy(monkeypatch, request):
    """Replaces the project's modules with those given, and returns the first."""
    loaded = []
    # No test finds another's classes by their name.
    name = f"User{abs(hash(request.node.nodeid))}"

    def deploy(**sources):
        while loaded:
            monkeypatch.delitem(sys.modules, loaded.pop().__name__)
        for module_name, source in sources.items():
            loaded.append(module := ModuleType(module_name))
            monkeypatch.setitem(sys.modules, module_name, module)
            exec(PRELUDE + source.replace("User", name), vars(module))
            module.User = getattr(module, name, None)
        return loaded[0]

    return deploy


@pytest.mark.parametrize("head", HEADS)
def test_a_class_that_has_gained_or_lost_an_optional_field(deploy, head):
    data = encode(deploy(shop=f"{head} name: str; age: int = 0").User(name="a", age=3))
    shop = deploy(shop=f"{head} name: str; age: int = 0; tags: tuple = ()")
    assert decode(data) == shop.User(name="a", age=3)
    shop = deploy(shop=f"{head} name: str")
    assert decode(data) == shop.User(name="a")
    assert not hasattr(decode(data), "age")


def test_a_field_moves_between_a_models_own_and_its_extra_ones(deploy):
    before, after = "class User(Open): age: int = 0; x: int = 0", "class User(Open): tier: int = 0"
    data = encode(deploy(shop=before).User(age=3, tier=2))
    assert deploy(shop=after).User(age=3, tier=2) == decode(data)
    assert deploy(shop="class User(V2): tier: int").User(tier=2) == decode(data)


def test_a_lost_field_takes_its_class_with_it(deploy):
    source = "class Address(V2): pass\nclass Mood(enum.Enum): A = 1\n"
    old = deploy(shop=source + "class User(V2): name: object; homes: object = None")
    lost = {"a": [(old.Address(), old.Mood.A)]}
    dropped, kept = encode([old.User(name={}, homes=lost)]), encode([old.User(name=lost)])
    shop = deploy(shop="class Mood(enum.Enum): B = 1\nclass User(V2): name: object")
    assert decode(dropped) == [shop.User(name={})]
    with pytest.raises(CodecError, match=r"Address can't be found|the member 'A' is gone"):
        decode(kept)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("hint", ["list[User]", "'list[User]'"])
def test_a_moved_class_is_found_through_the_schema(deploy, head, hint):
    data = encode(deploy(old=f"{head} name: str").User(name="a"))
    new = deploy(new=f"{head} name: str; n: int = 0\nclass State(typing.TypedDict): all: {hint}")
    with pytest.raises(CodecError, match="can't be found"):
        decode(data)
    declare_types(new.State)
    assert decode(data) == new.User(name="a")


@pytest.mark.parametrize(
    "sources",
    [
        {"new": "class User(V2): title: str = ''"},
        {"new": "class User(typing.NamedTuple): name: str"},
        {"new": "class User(V2): name: str", "rival": "class User(V2): name: str"},
    ],
)
def test_a_namesake_that_may_be_another_class_is_not_taken(deploy, sources):
    data = encode(deploy(old="class User(V2): name: str").User(name="a"))
    deploy(**sources)
    declare_types(*(sys.modules[name].User for name in sources))
    with pytest.raises(CodecError, match="can't be found"):
        decode(data)


def test_a_module_that_is_only_not_imported_has_not_lost_its_class(deploy, tmp_path, monkeypatch):
    data = encode(deploy(lazy="class User(V2): name: str").User(name="a"))
    (tmp_path / "lazy.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    declare_types(deploy(new="class User(V2): name: str").User)
    with pytest.raises(CodecError, match="Import its module"):
        decode(data)


def test_what_means_the_same_without_its_class_outlives_it(deploy):
    old = deploy(shop="class Text(str): pass\nclass Late(Exception): pass")
    noted = old.Text("a")
    noted.language = "en"
    plain, noted = encode([old.Text("a"), old.Late("too late")]), encode(noted)
    deploy(shop="class Text(int): pass\nclass Late: pass")
    text, error = decode(plain)
    assert (text, type(error), str(error)) == ("a", RecordedError, "Late: too late")
    with pytest.raises(CodecError, match="no longer a kind of str"):
        decode(noted)


class Basket:
    def __init__(self, items):
        self.items, self.lock = items, threading.Lock()


def register(cls, **options):
    register_type(cls, **{"encode": lambda basket: basket.items, "decode": cls, **options})


def test_a_registered_type_is_stored_copied_and_keyed():
    cls = type("Late", (Basket,), {})
    basket = cls([{"a": 1, "b": (2,)}])
    assert copy_containers(basket) is basket
    with pytest.raises(CodecError, match="register_type"):
        encode(basket)
    register(cls)
    for twin in (decode(encode(basket)), copy_containers(basket)):
        assert (type(twin), twin.items) == (cls, basket.items)
        assert twin.items[0] is not basket.items[0]
    assert default_cache_key(basket) == default_cache_key(cls([{"b": (2,), "a": 1}]))


def test_a_registration_replaces_the_codecs_own_form_and_the_old_one_still_reads(deploy):
    user = deploy(shop="class User(V2): name: str").User(name="a")
    before = encode(user)
    register(type(user), encode=lambda user: user.name, decode=lambda name: type(user)(name=name))
    assert encode(user) != before
    assert decode(encode(user)) == decode(before) == user


def test_a_registrations_failures_name_the_type():
    cls = type("Failing", (Basket,), {})
    register(cls, name="failing", decode=lambda items: 1 / 0)
    with pytest.raises(CodecError, match="failing can't be decoded: ZeroDivisionError"):
        decode(encode(cls([])))
    register(cls, name="failing", encode=lambda basket: basket)
    with pytest.raises(CodecError, match="must return another type"):
        encode(cls([]))
    with pytest.raises(ValueError, match="'failing' is taken"):
        register(Basket, name="failing")


@pytest.mark.parametrize(
    ("cls", "options", "message"),
    [
        (Basket([]), {}, "takes a class"),
        (dict, {}, "fixed stored form"),
        (tuple, {}, "fixed stored form"),
        (Basket, {"to_json": "items"}, "to_json is a function"),
        (Basket, {"name": ""}, "isn't empty"),
    ],
)
def test_a_bad_registration_is_refused(cls, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        register(cls, **options)
