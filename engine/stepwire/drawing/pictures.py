"""Lays out a Mermaid flowchart in this process, with the libraries of the `draw` extra."""

from __future__ import annotations

from base64 import b64encode
from importlib import import_module
from typing import Any


def png(flowchart: str, background: str) -> bytes:
    picture: bytes = _library("mermaidx").render(flowchart).png(background=background)
    return picture


def ascii_art(flowchart: str) -> str:
    art: str = _library("termaid").render(flowchart, use_ascii=True)
    return art


def for_notebook(flowchart: str) -> dict[str, str]:
    """A picture, or without its library the flowchart, which JupyterLab lays out by itself."""
    try:
        return {"image/png": b64encode(png(flowchart, "white")).decode()}
    except ModuleNotFoundError as error:
        return {"text/vnd.mermaid": flowchart, "text/plain": f"{flowchart}\n{error}"}


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"Drawing needs the package {error.name}: pip install 'stepwire[draw]'. "
            "draw_mermaid() gives the flowchart as text without it.",
            name=error.name,
        ) from None
