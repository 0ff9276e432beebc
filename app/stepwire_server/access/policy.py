"""The rules for who gets in. Whatever is not named here as public needs credentials."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeAlias

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from stepwire_server.access.keys import ApiKeys
from stepwire_server.access.origins import HOW_TO_OPEN, OriginPolicy, is_loopback
from stepwire_server.access.owners import LONGEST_NAME, identity
from stepwire_server.errors import Forbidden, StartupError, Unauthenticated
from stepwire_server.model import Caller
from stepwire_server.settings import Settings

if TYPE_CHECKING:
    from stepwire_server.access.tokens import Tokens

Authenticate: TypeAlias = Callable[[HTTPConnection], Awaitable[Caller | None]]
"""An application's own way to tell who is calling. None is a 401."""

PUBLIC_PATHS = frozenset({"/", "/health", "/ready"})
_PUBLIC_PREFIX = "/console/"
_METRICS = "/metrics"

_ANYONE = Caller()


class Policy:
    """Raises `StartupError` for settings that are unsafe, or that contradict each other."""

    def __init__(self, settings: Settings, authenticate: Authenticate | None = None) -> None:
        self.origin_policy = OriginPolicy(settings)
        self._settings = settings
        self._keys = ApiKeys(settings.api_keys)
        self._tokens = _tokens(settings)
        self._authenticate = authenticate
        self.asks_credentials = bool(settings.api_keys or self._tokens or authenticate)
        if self.asks_credentials and settings.no_auth:
            raise StartupError("--no-auth is given, and so are credentials. Leave one of them out.")
        if "*" in self.origin_policy.origins and not (self.asks_credentials or settings.no_auth):
            raise StartupError(
                "With STEPWIRE_CORS_ORIGINS=* and no credentials, any web page could drive this "
                f"server. List the origins instead. Or: {HOW_TO_OPEN}"
            )

    def check_address(self) -> None:
        """For a process that is about to listen."""
        host = self._settings.host
        if not (self.asks_credentials or self._settings.no_auth or is_loopback(host)):
            raise StartupError(
                f"Other machines can reach {host}, and the server has no credentials. {HOW_TO_OPEN}"
            )

    async def admit(self, request: HTTPConnection, path: str) -> Caller | None:
        """The caller, or None at a public path. Raises a `RequestError` to keep the request out."""
        if not self.asks_credentials:
            # A key isn't even read: SDKs send one that is meant for another service, by habit.
            self.origin_policy.check_peer_and_host(request)
            self.origin_policy.check_origin(request)
            return _ANYONE
        if _is_public(request, path):
            return None
        credential = _credential(request)
        if caller := self._keys.caller(credential):
            return caller
        caller = await self._end_user(request, credential)
        if path == _METRICS:
            raise Forbidden("api_key_needed", "The metrics cover all owners, and need an API key.")
        return caller

    async def _end_user(self, request: HTTPConnection, credential: str) -> Caller:
        if self._tokens and credential.count(".") == 2:
            return await self._tokens.caller(credential)
        if self._authenticate:
            # It may go by a cookie, which a browser also sends on behalf of other sites' pages.
            self.origin_policy.check_origin(request)
            if caller := await _ask(self._authenticate, request):
                return caller
        if credential:
            raise Unauthenticated("invalid_key", "The key is not one of this server's.")
        raise Unauthenticated(
            "credentials_needed",
            "Send a key or a token, as 'Authorization: Bearer …' or as 'x-api-key: …'.",
        )


def _tokens(settings: Settings) -> Tokens | None:
    if settings.jwt_secret or settings.jwt_jwks_url:
        from stepwire_server.access.tokens import Tokens

        return Tokens(settings)
    if settings.jwt_audience or settings.jwt_issuer:
        raise StartupError("To check tokens, set STEPWIRE_JWT_JWKS_URL or STEPWIRE_JWT_SECRET.")
    return None


def _is_public(request: HTTPConnection, path: str) -> bool:
    reads = request.scope.get("method") in ("GET", "HEAD")
    return reads and (path in PUBLIC_PATHS or path.startswith(_PUBLIC_PREFIX))


def _credential(request: HTTPConnection) -> str:
    """A bearer decides alone: one that has expired mustn't fall back on another owner's key."""
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    return (bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()


async def _ask(authenticate: Authenticate, request: HTTPConnection) -> Caller | None:
    try:
        caller = await authenticate(request)
    except HTTPException as error:
        if error.status_code == 401:
            raise Unauthenticated("credentials_needed", str(error.detail)) from None
        if error.status_code == 403:
            raise Forbidden("forbidden", str(error.detail)) from None
        raise
    if caller is None:
        return None
    if owner := identity("app", caller.identity):
        return Caller(owner, caller.claims)
    raise ValueError(
        f"authenticate() must give an identity of 1 to {LONGEST_NAME} printable characters."
    )
