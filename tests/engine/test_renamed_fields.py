"""A field that may have been renamed never loses its value in silence."""

import dataclasses
import sys
from collections import namedtuple
from typing import Any

import pydantic
import pydantic.v1
import pytest

from stepwire import CodecError
from stepwire.codec import decode, encode


def model(library):
    return lambda **fields: library.create_model(
        "User", __module__=__name__, **{name: (Any, default) for name, default in fields.items()}
    )


def dataclass(**fields):
    cls = dataclasses.make_dataclass("User", [(name, Any, it) for name, it in fields.items()])
    cls.__module__ = __name__
    return cls


def named_tuple(**fields):
    return namedtuple("User", fields, defaults=fields.values(), module=__name__)


KINDS = [model(pydantic), model(pydantic.v1), dataclass, named_tuple]


@pytest.fixture
def define(monkeypatch):
    def define(cls):
        monkeypatch.setattr(sys.modules[__name__], "User", cls, raising=False)
        return cls

    return define


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", ["ada", 0, False])
def test_a_value_is_not_replaced_by_a_default(define, kind, value):
    data = encode([define(kind(name=None))(name=value)])
    define(kind(login="guest"))
    with pytest.raises(CodecError, match=r"'name' is gone.*'login' is new"):
        decode(data)
    both = define(kind(name=None, login="guest"))
    assert decode(data) == [both(name=value)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_field_that_held_nothing_may_go_as_another_comes(define, kind):
    data = encode(define(kind(name=None))())
    renamed = define(kind(login="guest"))
    assert decode(data) == renamed()


def test_a_models_unset_field_counts_once_it_holds_something(define):
    user = define(model(pydantic)(tags=[], example=False))()
    untouched = encode(user)
    user.tags.append("new")
    edited = encode(user)
    renamed = define(model(pydantic)(labels=[]))
    assert decode(untouched) == renamed()
    with pytest.raises(CodecError, match="'tags' is gone"):
        decode(edited)
