"""What a class marks as secret or as excluded is not in its JSON form."""

import dataclasses

import pydantic
import pytest

from stepwire_server.json_text import dumps


@dataclasses.dataclass
class Token:
    text: str

    def get_secret_value(self):
        return self.text


class Key(pydantic.BaseModel):
    text: str

    def get_secret_value(self):
        return self.text


@pydantic.dataclasses.dataclass
class Login:
    user: str
    password: str = pydantic.Field(exclude=True)


@pytest.mark.parametrize("cls", [Token, Key])
def test_a_secret_is_masked_whatever_kind_of_class_it_is(cls):
    assert dumps([cls(text="hunter2")]) == b'["**********"]'


def test_a_pydantic_dataclass_hides_its_excluded_fields():
    assert dumps(Login("ada", "hunter2")) == b'{"user":"ada"}'
