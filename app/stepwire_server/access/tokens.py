"""JSON Web Tokens, signed with a shared secret or by an identity provider."""

from __future__ import annotations

from collections.abc import Callable
from hashlib import sha256
from time import time
from typing import TYPE_CHECKING, Any

import jwt

from stepwire_server.access.owners import LONGEST_NAME, identity
from stepwire_server.errors import StartupError, Unauthenticated
from stepwire_server.model import Caller
from stepwire_server.settings import Settings

if TYPE_CHECKING:
    from stepwire_server.access.jwks import PublicKeys

_SHORTEST_SECRET = 32
_LONGEST_TOKEN = 16_384
_CLOCK_SKEW_SECONDS = 30
_TRUSTED_SECONDS = 10
"""How long an accepted token is not checked again. A check can cost as much as a request."""
_MOST_TRUSTED = 4096


class Tokens:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time) -> None:
        self._settings = settings
        self._clock = clock
        self._trusted: dict[bytes, tuple[Caller, float]] = {}
        """By a token's digest: its caller, and until when."""
        self._secret = settings.jwt_secret or ""
        self._public_keys: PublicKeys | None = None
        if settings.jwt_secret and settings.jwt_jwks_url:
            raise StartupError(
                "Set STEPWIRE_JWT_SECRET or STEPWIRE_JWT_JWKS_URL, not both: two issuers might "
                "give one name to different people."
            )
        if settings.jwt_jwks_url:
            from stepwire_server.access import jwks

            self._public_keys = jwks.PublicKeys(settings.jwt_jwks_url)
        elif len(self._secret) < _SHORTEST_SECRET or self._secret.startswith(("-----", "ssh-")):
            raise StartupError(
                f"STEPWIRE_JWT_SECRET must be a shared secret of {_SHORTEST_SECRET} characters or "
                "more. For public keys, set STEPWIRE_JWT_JWKS_URL."
            )

    async def caller(self, token: str) -> Caller:
        digest, now = sha256(token.encode()).digest(), self._clock()
        if (trusted := self._trusted.get(digest)) and now < trusted[1]:
            return trusted[0]
        try:
            claims = await self._verify(token)
        except jwt.PyJWTError as error:
            raise _refused(str(error)) from None
        self._check_application(claims)
        caller = self._caller_named_in(claims)
        if len(self._trusted) >= _MOST_TRUSTED:
            self._trusted.clear()
        self._trusted[digest] = caller, min(now + _TRUSTED_SECONDS, int(claims["exp"]))
        return caller

    def _check_application(self, claims: dict[str, Any]) -> None:
        """A provider signs tokens for other applications too. Each kind names its own."""
        audiences, parties = self._settings.jwt_audience, self._settings.jwt_authorized_parties
        claim = "aud" if claims.get("aud") else "client_id"
        named = claims.get(claim) or []
        named = named if isinstance(named, list) else [named]
        if (named or audiences) and not any(name in audiences for name in named):
            raise _refused(f"Its {claim!r} is no audience in STEPWIRE_JWT_AUDIENCE")
        if (parties or ("azp" in claims and not named)) and claims.get("azp") not in parties:
            raise _refused("Its 'azp' is not in STEPWIRE_JWT_AUTHORIZED_PARTIES")

    def _caller_named_in(self, claims: dict[str, Any]) -> Caller:
        claim = self._settings.jwt_owner_claim
        owner = identity("jwt", _claim(claims, claim))
        if owner is None:
            raise _refused(f"Its {claim!r} claim must be 1 to {LONGEST_NAME} printable characters")
        # Only the listed claims: some providers put other services' tokens in theirs.
        shown = {name: claims[name] for name in self._settings.jwt_claims if name in claims}
        return Caller(owner, shown)

    async def _verify(self, token: str) -> dict[str, Any]:
        if len(token) > _LONGEST_TOKEN:
            raise _refused(f"It is longer than {_LONGEST_TOKEN} characters")
        key, algorithm = await self._key_for(token)
        return jwt.decode(
            token,
            key,
            [algorithm],
            issuer=self._settings.jwt_issuer,
            leeway=_CLOCK_SKEW_SECONDS,
            options={
                "require": ["exp"],
                "enforce_minimum_key_length": True,
                "verify_aud": False,
                "verify_sub": False,
            },
        )

    async def _key_for(self, token: str) -> tuple[jwt.PyJWK | str, str]:
        """The algorithm comes with the key, and never from the token."""
        if self._public_keys is None:
            return self._secret, "HS256"
        key = await self._public_keys.find(jwt.get_unverified_header(token).get("kid"))
        if key is None:
            raise _refused("The identity provider has no key with its 'kid'")
        return key, key.algorithm_name


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim's own name may have periods, as a URL does. Otherwise they lead inside another."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for part in name.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found


def _refused(reason: str) -> Unauthenticated:
    return Unauthenticated("invalid_token", f"The token is refused. {reason.rstrip('.')}.")
