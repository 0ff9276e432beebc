"""Puts this checkout on a level with installed packages, whose bytecode pip has compiled."""

from compileall import compile_dir
from pathlib import Path

SOURCES = ("engine", "app", "migrations")
_HERE = Path(__file__).parents[1]


def compile_stepwire(checkout=_HERE):
    for folder in SOURCES:
        compile_dir(checkout / folder, quiet=1)
