"""The web console: static files that use the public API alone, so they are open to anyone."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).with_name("static"), check_dir=False)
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
    # Each file is revalidated, so that an upgrade never mixes old modules with new.
    "cache-control": "no-cache",
}


@router.get("/")
async def console_page(request: Request) -> Response:
    return await console_file(request, "index.html")


@router.get("/console/{path:path}")
async def console_file(request: Request, path: str) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response
