"""The `stepwire` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import typer

main = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@main.callback()
def stepwire() -> None:
    """Run stateful agent graphs."""


@main.command()
def serve(
    config: Path | None = None,
    host: str | None = None,
    port: int | None = None,
    database_url: str | None = None,
    cluster: bool | None = None,
) -> None:
    """Serve the graphs of a config file, or the bundled examples."""
    from stepwire_server.errors import StartupError
    from stepwire_server.serve import serve
    from stepwire_server.settings import Settings

    given: dict[str, Any] = {
        "config": config,
        "host": host,
        "port": port,
        "database_url": database_url,
        "cluster": cluster,
    }
    try:
        serve(Settings(**{name: value for name, value in given.items() if value is not None}))
    except StartupError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
