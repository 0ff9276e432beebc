"""Who owns what is imported."""

from __future__ import annotations

from stepwire_langgraph.sources import ANONYMOUS, Source
from stepwire_server.access.keys import OWNER_NAME
from stepwire_server.access.owners import identity
from stepwire_server.errors import StartupError
from stepwire_server.imports.outcomes import NotImportable
from stepwire_server.settings import Settings

_USER = "{user}"
_FORMS = "an API key's owner, jwt:SUBJECT or app:NAME"


class Owners:
    """`given` is an owner's name, in which `{user}` stands for the source's user.

    Without it, owners are named as the server's credentials name them.
    """

    def __init__(self, given: str | None, settings: Settings, source: Source) -> None:
        has_keys = bool(settings.api_keys)
        has_tokens = bool(settings.jwt_secret or settings.jwt_jwks_url)
        self._is_open = given is None and not (has_keys or has_tokens)
        self._is_given = given is not None
        self._pattern = given if given is not None else f"jwt:{_USER}" if has_tokens else _USER
        self.out_of_reach = False
        """Whether something has got an owner, although the server asks for no credentials."""
        if not _is_owner(self._pattern.replace(_USER, "user")):
            raise StartupError(f"--owner must be {_FORMS}, and is {given!r}.")
        if source.describes_threads:
            if given is None and has_keys and has_tokens:
                raise StartupError(
                    "The server takes both API keys and tokens. Say which the source's users have, "
                    f"with --owner '{_USER}' or --owner 'jwt:{_USER}'."
                )
        elif _USER in self._pattern and not self._is_open:
            raise StartupError(
                f"The source names no users, so say whose its threads are, with --owner: {_FORMS}."
            )
        else:
            self._pattern = given or ""

    def of(self, user: str | None) -> str:
        if _USER not in self._pattern:
            return self._pattern
        if user == ANONYMOUS and self._is_open:
            return ""
        if not user or (user == ANONYMOUS and not self._is_given):
            raise NotImportable("It belongs to no one user. Choose it, and give it an --owner.")
        if not _is_owner(owner := self._pattern.replace(_USER, user)) or (
            self._pattern == _USER and ":" in user
        ):
            raise NotImportable(f"{owner!r} can't be an owner here. Try --owner 'jwt:{_USER}'.")
        self.out_of_reach = self._is_open
        return owner


def _is_owner(name: str) -> bool:
    """The empty name is everyone's on a server without credentials."""
    prefix, _, rest = name.partition(":")
    if prefix in ("jwt", "app") and rest:
        return identity("jwt", rest) is not None
    return not name or bool(OWNER_NAME.fullmatch(name))
