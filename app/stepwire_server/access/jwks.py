"""An identity provider's public keys, kept up to date."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from math import inf
from time import monotonic

import httpx
from jwt import PyJWK, PyJWKSet, PyJWTError

from stepwire_server.errors import RequestError, StartupError, Unavailable

log = logging.getLogger(__name__)

FRESH_SECONDS = 300
"""A key that the provider has withdrawn is found for so long at most."""
PAUSE_SECONDS = 10
"""The least time between fetches. Anyone can send a token that names an unknown key."""
_TIMEOUT_SECONDS = 5


class NoPublicKeys(Unavailable):
    def __init__(self) -> None:
        RequestError.__init__(
            self,
            "unavailable",
            "The identity provider's keys can't be fetched, so no token can be checked. The "
            "server's log has the cause.",
        )


class PublicKeys:
    """While the provider can't be reached, the keys that it last gave stay in force."""

    def __init__(self, url: str, clock: Callable[[], float] = monotonic) -> None:
        if not url.startswith(("https://", "http://")):
            raise StartupError("STEPWIRE_JWT_JWKS_URL must begin with https:// or http://.")
        self._url = url
        self._clock = clock
        self._keys: dict[str | None, PyJWK] | None = None
        self._stale_at = self._next_fetch_at = -inf
        self._fetching = asyncio.Lock()

    async def find(self, key_id: str | None) -> PyJWK | None:
        if self._keys is None or key_id not in self._keys or self._clock() >= self._stale_at:
            async with self._fetching:
                if self._clock() >= self._next_fetch_at:
                    await self._refresh()
        if self._keys is None:
            raise NoPublicKeys
        return self._keys.get(key_id)

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                # On a thread, since setting up TLS would block the loop even in an async client.
                self._keys = await asyncio.to_thread(self._fetch)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, PyJWTError) as error:
            log.warning("The keys at STEPWIRE_JWT_JWKS_URL can't be fetched: %r", error)
            # Requests with known keys don't wait for a provider that is down again and again.
            self._stale_at = max(self._stale_at, self._clock() + FRESH_SECONDS / 5)
        else:
            self._stale_at = self._clock() + FRESH_SECONDS
        finally:
            self._next_fetch_at = self._clock() + PAUSE_SECONDS

    def _fetch(self) -> dict[str | None, PyJWK]:
        response = httpx.get(self._url, timeout=_TIMEOUT_SECONDS, follow_redirects=True)
        schemes = {step.url.scheme for step in (*response.history, response)}
        if "http" in schemes and self._url.startswith("https://"):
            raise ValueError("It redirects to plain HTTP, where anyone could swap the keys.")
        document = response.raise_for_status().json()
        if not isinstance(document, dict) or not isinstance(document.get("keys"), list):
            raise ValueError('It is not a key set, which has a list under "keys".')
        # With a symmetric key, whoever can read the set could sign tokens.
        signing = [
            key
            for key in (PyJWKSet(document["keys"]) if document["keys"] else ())
            if key.key_type != "oct" and key.public_key_use in ("sig", None)
        ]
        keys = {key.key_id: key for key in signing}
        # A token needn't name the only key.
        return keys | {None: signing[0]} if len(signing) == 1 else keys
