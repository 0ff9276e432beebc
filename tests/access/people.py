"""Credentials for the tests' servers."""

from pathlib import Path
from time import time

import jwt

CONFIG = Path(__file__).with_name("stepwire.json")

ALICE = "key-of-the-first-owner"
BOB = "key-of-the-second-owner"
BARE = "key-without-any-owner"
SECRET = "a-secret-that-signs-the-tokens-0123456789"
CREDENTIALS = {"api_keys": f"alice:{ALICE}, bob:{BOB},{BARE},", "jwt_secret": SECRET}


def token(key=SECRET, algorithm="HS256", kid=None, **claims):
    """A claim that is None is left out."""
    claims = {"sub": "carol", "exp": time() + 600, **claims}
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key, algorithm, {"kid": kid} if kid else None)


def bearer(credential):
    return {"authorization": f"Bearer {credential}"}


def whoami(http, headers, path="/runs"):
    """What a node sees of the caller, or else the refusal's status and code."""
    body = {"graph": "whoami", "input": {}}
    answer = http.post(path, json=body, params={"wait": 60}, headers=headers)
    if answer.is_success:
        return answer.json()["output"]["seen"]
    return answer.status_code, answer.json()["code"]
