"""AES-256-GCM under several keys. Import it only when there is one.

An encrypted value is a zero byte, its key's id, the number of a subkey, a nonce, and the
ciphertext with its tag.

No plain value looks like that. JSON, zstd and the codec's frames begin with other bytes, msgpack
that begins with a zero ends there, and a request's fingerprint is too short.
"""

from __future__ import annotations

import os
import re
from base64 import urlsafe_b64decode
from collections.abc import Sequence
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from stepwire_server.errors import StartupError

_MARKER = b"\0"
_ID_BYTES, _NONCE_BYTES, _TAG_BYTES = 4, 12, 16
_SUBKEY_AT = len(_MARKER) + _ID_BYTES
_NONCE_AT = _SUBKEY_AT + 1
_CIPHERTEXT_AT = _NONCE_AT + _NONCE_BYTES
_SHORTEST = _CIPHERTEXT_AT + _TAG_BYTES

_BASE64_OF_32_BYTES = re.compile(r"[A-Za-z0-9+/_-]{43}=")
_FEWEST_DISTINCT_BYTES = 16


class Undecryptable(Exception):
    """A stored value was changed, was moved from another column, or needs another key."""


class Cipher:
    """The first key encrypts, and all decrypt. A value decrypts only in its own column."""

    def __init__(self, keys: Sequence[str]) -> None:
        parsed = [_Key(_parse(text, position)) for position, text in enumerate(keys, start=1)]
        self.key_ids = [key.id.hex() for key in parsed]
        """They tell keys apart, and reveal nothing of them."""
        self.prefix = parsed[0].prefix
        """What each value that it encrypts begins with."""
        self._first = parsed[0]
        self._by_prefix = {key.prefix: key for key in parsed}

    def encrypt(self, data: bytes, column: bytes) -> bytes:
        # Random nonces are safe for 2**32 values under one AES key. So each value also draws one
        # of 256 subkeys, which makes that 2**40 with no count to keep among processes.
        drawn = os.urandom(1 + _NONCE_BYTES)
        ciphertext = self._first.subkey(drawn[0]).encrypt(drawn[1:], data, column)
        return self.prefix + drawn + ciphertext

    def decrypt(self, data: bytes, column: bytes) -> bytes:
        """A plain value comes back as it is."""
        if len(data) < _SHORTEST or not data.startswith(_MARKER):
            return data
        nonce, ciphertext = data[_NONCE_AT:_CIPHERTEXT_AT], memoryview(data)[_CIPHERTEXT_AT:]
        try:
            key = self._by_prefix[data[:_SUBKEY_AT]]
            return key.subkey(data[_SUBKEY_AT]).decrypt(nonce, ciphertext, column)
        except (KeyError, InvalidTag):
            raise Undecryptable(
                f"A value in {column.decode()} is damaged, or needs a key that was not given."
            ) from None


class _Key:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self.id = self._derive(b"stepwire key id", _ID_BYTES)
        self.prefix = _MARKER + self.id
        self.subkey = cache(self._make_subkey)

    def _make_subkey(self, number: int) -> AESGCM:
        return AESGCM(self._derive(b"stepwire subkey %d" % number, 32))

    def _derive(self, purpose: bytes, length: int) -> bytes:
        return HKDF(SHA256(), length, salt=None, info=purpose).derive(self._secret)


def _parse(text: str, position: int) -> bytes:
    secret = urlsafe_b64decode(text) if _BASE64_OF_32_BYTES.fullmatch(text) else b""
    # Random bytes hardly repeat, and are next to never all printable, as a passphrase's are.
    is_text = secret.isascii() and secret.decode().strip().isprintable()
    if is_text or len(set(secret)) < _FEWEST_DISTINCT_BYTES:
        raise StartupError(
            f"Encryption key number {position} is not 32 random bytes in base64. Make one with "
            "`openssl rand -base64 32`."
        )
    return secret
