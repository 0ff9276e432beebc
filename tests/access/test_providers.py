"""Tokens in the shapes that identity providers give them."""

import pytest

from stepwire_server.access.tokens import Tokens
from stepwire_server.errors import Unauthenticated
from stepwire_server.settings import Settings
from tests.access.people import SECRET, token

SITE = "https://app.example.com"
OURS, OUR_SITE = {"jwt_audience": "web, agents"}, {"jwt_authorized_parties": SITE}


async def owner(claims, settings):
    return (await Tokens(Settings(jwt_secret=SECRET, **settings)).caller(token(**claims))).identity


@pytest.mark.parametrize(
    ("claims", "settings", "name"),
    [
        ({"client_id": "agents"}, OURS, "carol"),
        ({"aud": ["billing", "agents"], "azp": "any", "client_id": "any"}, OURS, "carol"),
        ({"azp": SITE, "o": {"id": "org"}}, OUR_SITE | {"jwt_owner_claim": "o.id"}, "org"),
        ({f"{SITE}/team": "red"}, {"jwt_owner_claim": f"{SITE}/team"}, "red"),
        ({"sub": 42}, {}, "42"),
    ],
)
async def test_accepted(claims, settings, name):
    assert await owner(claims, settings) == f"jwt:{name}"


@pytest.mark.parametrize(
    ("claims", "settings", "cause"),
    [
        ({"client_id": "billing"}, {}, "JWT_AUDIENCE"),
        ({"client_id": "billing"}, OURS, "JWT_AUDIENCE"),
        ({"aud": "billing", "client_id": "agents"}, OURS, "JWT_AUDIENCE"),
        ({"aud": {"agents": 1}}, OURS, "JWT_AUDIENCE"),
        ({}, OURS, "JWT_AUDIENCE"),
        ({"azp": SITE}, {}, "AUTHORIZED_PARTIES"),
        ({"azp": "https://other.example.com"}, OUR_SITE, "AUTHORIZED_PARTIES"),
        ({}, OUR_SITE, "AUTHORIZED_PARTIES"),
        ({"o": "org"}, {"jwt_owner_claim": "o.id"}, "'o.id' claim"),
        ({"sub": True}, {}, "'sub' claim"),
    ],
)
async def test_refused(claims, settings, cause):
    with pytest.raises(Unauthenticated, match=cause):
        await owner(claims, settings)
