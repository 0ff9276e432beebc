"""Puts this checkout on a level with installed packages, whose bytecode pip has compiled."""

from compileall import compile_dir
from pathlib import Path


def compile_stepwire():
    for folder in ("engine", "app", "migrations"):
        compile_dir(Path(__file__).parents[1] / folder, quiet=1)
