"""The web console: static files that use the public API alone, so they are open to anyone.

The files are served from a folder that is named after their content. So a browser may keep them
for good, and an upgrade never mixes old modules with new. Only the page is fetched at each visit.
"""

from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath
from string import Template
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Response

router = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no trusted types, the browser refuses to make markup from any string.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
}


class _Site(NamedTuple):
    page: str
    files: dict[str, bytes]
    """By their paths under `console/`."""


@router.get("/")
async def console_page() -> Response:
    headers = _HEADERS | {"cache-control": "no-cache"}
    return Response(_site().page, media_type="text/html", headers=headers)


@router.get("/console/{path:path}")
async def console_file(path: str) -> Response:
    if (content := _site().files.get(path)) is None:
        raise HTTPException(404)
    headers = _HEADERS | {"cache-control": "max-age=31536000, immutable"}
    return Response(content, media_type=_MEDIA_TYPES[PurePosixPath(path).suffix], headers=headers)


@cache
def _site() -> _Site:
    contents = {
        path.relative_to(_STATIC).as_posix(): path.read_bytes()
        for path in sorted(_STATIC.rglob("*"))
        if path.suffix in _MEDIA_TYPES
    }
    version = sha256(repr(contents).encode()).hexdigest()[:12]
    files = {f"{version}/{name}": content for name, content in contents.items()}
    # Named in the page, the modules are fetched together, and not one level of imports at a time.
    modules = (path for path in files if path.endswith(".js"))
    preloads = "".join(f'<link rel="modulepreload" href="console/{path}" />' for path in modules)
    page = Template((_STATIC / "index.html").read_text(encoding="utf-8"))
    return _Site(page.substitute(folder=f"console/{version}", preloads=preloads), files)
