import asyncio
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from time import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from stepwire_server.access.jwks import FRESH_SECONDS, PAUSE_SECONDS, NoPublicKeys, PublicKeys
from stepwire_server.access.tokens import Tokens
from stepwire_server.errors import Unauthenticated
from stepwire_server.settings import Settings
from tests.access.people import CONFIG, SECRET, bearer, token, whoami
from tests.support.server import PATIENCE

RSA = rsa.generate_private_key(65537, 2048)
EC = ec.generate_private_key(ec.SECP256R1())
SIGNERS = {"rsa": (RSA, "RS256"), "ec": (EC, "ES256"), "shared": (SECRET, "HS256")}


class Provider(ThreadingHTTPServer):
    """Publishes a key set, and counts how often it is fetched."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/keys"
        self.fetches, self.status, self.body = 0, 200, b""
        self.asked, self.may_answer = Event(), Event()
        self.may_answer.set()

    def publish(self, *names):
        self.body = json.dumps({"keys": list(map(public_key, names))}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/moved":
            self.send_response(302)
            self.send_header("location", "/keys")
            return self.end_headers()
        self.server.fetches += 1
        self.server.asked.set()
        self.server.may_answer.wait(PATIENCE)
        self.send_response(self.server.status)
        self.end_headers()
        return self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


def public_key(name):
    key, algorithm = SIGNERS[name]
    public = key if name == "shared" else key.public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True) | {"kid": name}


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Provider() as provider:
        Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        provider.publish("rsa")
        yield provider
        provider.shutdown()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def keys(provider, clock):
    return PublicKeys(provider.url, clock)


def test_a_server_accepts_only_what_its_provider_signed_for_it(provider, start_server):
    provider.publish("rsa", "ec", "shared")
    server = start_server(
        config=CONFIG,
        jwt_jwks_url=provider.url,
        jwt_audience="agents",
        jwt_issuer="https://id.example.com",
        jwt_owner_claim="org",
        jwt_claims="sub",
    )

    def try_token(signer, **changes):
        claims = {"kid": signer, "aud": "agents", "iss": "https://id.example.com", "org": 7}
        return whoami(server.http, bearer(token(*SIGNERS[signer], **claims | changes)))

    assert try_token("rsa") == try_token("ec") == {"identity": "jwt:7", "claims": {"sub": "carol"}}
    refusals = {
        try_token("shared"),
        try_token("shared", kid="rsa"),
        try_token("ec", kid="rsa"),
        try_token("rsa", kid=None),
        try_token("rsa", kid="unknown"),
        try_token("rsa", aud="billing"),
        try_token("rsa", aud=None),
        try_token("rsa", iss="https://other.test"),
        try_token("rsa", org=["7"]),
    }
    assert refusals == {(401, "invalid_token")}


async def test_unknown_key_ids_provoke_one_fetch_for_each_pause(keys, provider, clock):
    for fetches in (1, 2):
        assert await asyncio.gather(*(keys.find(str(n)) for n in range(100))) == [None] * 100
        assert provider.fetches == fetches
        clock.now += PAUSE_SECONDS


async def test_a_new_key_is_found_and_a_withdrawn_one_forgotten(keys, provider, clock):
    assert await keys.find("rsa") is await keys.find(None) is not None
    provider.publish("rsa", "ec")
    clock.now += PAUSE_SECONDS
    assert await keys.find("ec")
    provider.publish()
    clock.now += FRESH_SECONDS
    assert await keys.find("rsa") is None


@pytest.mark.parametrize(("lifetime", "trusted_for"), [(600, 10), (5, 5)])
async def test_an_accepted_token_is_trusted_briefly(provider, clock, lifetime, trusted_for):
    clock.now = int(time())
    settings = Settings(jwt_jwks_url=provider.url)
    tokens, signed = Tokens(settings, clock), token(RSA, "RS256", exp=clock.now + lifetime)
    caller = await tokens.caller(signed)
    with pytest.raises(Unauthenticated):
        await tokens.caller(signed[:-8])
    clock.now += trusted_for - 1
    assert await tokens.caller(signed) is caller
    clock.now += 1
    assert await tokens.caller(signed) is not caller


async def test_a_slow_fetch_holds_up_neither_the_loop_nor_known_keys(keys, provider, clock):
    await keys.find("rsa")
    provider.asked.clear()
    provider.may_answer.clear()
    clock.now += PAUSE_SECONDS
    unknown = asyncio.create_task(keys.find("unknown"))
    await asyncio.to_thread(provider.asked.wait, PATIENCE)
    assert await keys.find("rsa")
    assert not unknown.done()
    provider.may_answer.set()
    assert await unknown is None


@pytest.mark.parametrize(
    ("status", "body"), [(500, b""), (200, b"<html>"), (200, b"[]"), (200, b'{"keys": [1]}')]
)
async def test_known_keys_outlast_a_broken_provider(keys, provider, clock, status, body):
    await keys.find("rsa")
    provider.status, provider.body = status, body
    clock.now += FRESH_SECONDS
    assert await keys.find("rsa")
    assert provider.fetches == 2
    with pytest.raises(NoPublicKeys):
        await PublicKeys(provider.url).find("rsa")


async def test_a_redirect_to_the_keys_is_followed(provider):
    provider.publish("rsa")
    assert await PublicKeys(provider.url.replace("/keys", "/moved")).find("rsa")
