"""The `stepwire` command."""

from stepwire_server.cli.commands import main

__all__ = ["main"]
