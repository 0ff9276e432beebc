"""A user's own classes. The databases name them by this module, so it keeps its name."""

from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, Flag
from typing import NamedTuple

from pydantic import BaseModel


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Care(Flag):
    FRAGILE = 1
    COLD = 2


class Place(NamedTuple):
    city: str
    floor: int


@dataclass(frozen=True)
class Article:
    name: str
    size: Size
    price: Decimal


class Order(BaseModel):
    articles: list[Article]
    care: Care
    to: Place


ORDER = Order(
    articles=[Article("tea", Size.LARGE, Decimal("4.50"))],
    care=Care.FRAGILE | Care.COLD,
    to=Place("Tromsø", 3),
)
