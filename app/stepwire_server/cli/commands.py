"""The commands and their options. Each imports its work when called, so that help is instant."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer import Argument, Option

from stepwire_server.cli.arguments import read_answer, read_input, read_object
from stepwire_server.cli.terminal import CommandError, emit, say
from stepwire_server.errors import StartupError

main = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)

CANT_START = 1
NOT_DONE = 2
"""For the commands whose 1 means that the run failed."""


def _text(help: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar)


Url: TypeAlias = Annotated[
    str | None, _text("A server. Default: STEPWIRE_URL, or else the project here.", "URL", "--url")
]
Json: TypeAlias = Annotated[bool, Option("--json", help="Print JSON only, and ask nothing.")]
Detach: TypeAlias = Annotated[bool, Option("--detach", help="Don't wait for the run to end.")]
Options: TypeAlias = Annotated[
    str | None, _text("More fields of the request, such as context and config.", "JSON")
]
RunId: TypeAlias = Annotated[
    str, Argument(metavar="RUN", help="A run's id, or a thread's for its current run.")
]
GraphFilter: TypeAlias = Annotated[str | None, _text("Only those of this graph.", "NAME")]
StatusFilter: TypeAlias = Annotated[str | None, _text("Only those with this status.", "NAME")]
Limit: TypeAlias = Annotated[int, Option(min=1, max=10**9, metavar="N", help="How many at most.")]
Config: TypeAlias = Annotated[
    Path | None, _text("Lists the graphs. Default: stepwire.json, or langgraph.json.", "FILE")
]
Host: TypeAlias = Annotated[str | None, _text("Where to listen. Default: 127.0.0.1.", "ADDRESS")]
Port: TypeAlias = Annotated[int | None, _text("Default: 8000.", "NUMBER")]
DatabaseUrl: TypeAlias = Annotated[
    str | None, _text("SQLite or PostgreSQL. Default: sqlite:///stepwire.db.", "URL")
]


@contextmanager
def _command(exit_code: int = NOT_DONE, *, reads_env_file: bool = True) -> Iterator[None]:
    """What is the user's to fix is told in one line."""
    from stepwire_server.cli.env_file import load_env_file

    try:
        if reads_env_file:
            load_env_file()
        yield
    except (CommandError, StartupError) as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(exit_code) from None


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        emit(f"stepwire {version('stepwire')}")
        raise typer.Exit


@main.callback()
def stepwire(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run stateful agent graphs. Settings are read from STEPWIRE_* variables and from .env."""


@main.command()
def init(folder: Annotated[Path, Argument(metavar="FOLDER")] = Path()) -> None:
    """Start a project with one small graph."""
    from stepwire_server.cli.scaffold import start_project

    with _command(CANT_START, reads_env_file=False):
        start_project(folder)


@main.command()
def run(
    graph: Annotated[str, Argument(metavar="GRAPH")],
    input: Annotated[str | None, _text("JSON, @file, or - for stdin.", "JSON")] = None,
    thread: Annotated[str | None, _text("Made if it is new. Default: a new one.", "ID")] = None,
    options: Options = None,
    url: Url = None,
    json: Json = False,
    detach: Detach = False,
) -> None:
    """Run a graph, and show its progress.

    Ctrl-C drains the run, and a second Ctrl-C cancels it.

    Exit codes: 0 success, 1 error, 2 not started, 3 interrupted, 4 drained, 5 cancelled.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        fields = read_object("--options", options) | _given(thread_id=thread)
        raise typer.Exit(RunCommands(url, json, detach).run(graph, read_input(input), fields))


@main.command()
def resume(
    thread: Annotated[str, Argument(metavar="THREAD")],
    answer: Annotated[str | None, _text("For the one open question.", "TEXT|JSON")] = None,
    answers: Annotated[str | None, _text("By interrupt id.", "JSON")] = None,
    options: Options = None,
    url: Url = None,
    json: Json = False,
    detach: Detach = False,
) -> None:
    """Go on from where a thread stopped.

    It takes Ctrl-C, and exits, as `run` does.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        by_id = read_object("--answers", answers) or None
        fields = read_object("--options", options) | _given(answers=by_id)
        given = [] if answer is None else [read_answer(answer)]
        raise typer.Exit(RunCommands(url, json, detach).resume(thread, given, fields))


@main.command()
def follow(run: RunId, url: Url = None, json: Json = False) -> None:
    """Show a run's events, from its first to its end.

    Ctrl-C leaves the run going. It exits as `run` does.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        raise typer.Exit(RunCommands(url, json).follow(run))


@main.command()
def drain(
    run: RunId,
    reason: Annotated[str, _text("What nodes read as runtime.drain_reason.", "TEXT")] = "requested",
    url: Url = None,
    json: Json = False,
    detach: Detach = False,
) -> None:
    """Stop a run once its running nodes have finished."""
    from stepwire_server.cli.running import RunCommands

    with _command():
        RunCommands(url, json, detach).stop(run, lambda client, run: client.drain(run, reason))


@main.command()
def cancel(
    run: RunId,
    rollback: Annotated[bool, Option("--rollback", help="Also undo its finished steps.")] = False,
    url: Url = None,
    json: Json = False,
    detach: Detach = False,
) -> None:
    """Stop a run now."""
    from stepwire_server.cli.running import RunCommands

    with _command():
        commands = RunCommands(url, json, detach)
        commands.stop(run, lambda client, run: client.cancel(run, rollback=rollback))


@main.command()
def runs(
    thread: Annotated[str | None, _text("Only those of this thread.", "ID")] = None,
    graph: GraphFilter = None,
    status: StatusFilter = None,
    limit: Limit = 20,
    url: Url = None,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    from stepwire_server.cli.listing import Listing

    with _command():
        Listing(url, json, limit).runs(thread_id=thread, graph=graph, status=status)


@main.command()
def threads(
    graph: GraphFilter = None,
    status: StatusFilter = None,
    limit: Limit = 20,
    url: Url = None,
    json: Json = False,
) -> None:
    """List threads, newest first.

    Those that wait for an answer have the status `interrupted`.
    """
    from stepwire_server.cli.listing import Listing

    with _command():
        Listing(url, json, limit).threads(graph=graph, status=status)


@main.command()
def serve(
    config: Config = None,
    host: Host = None,
    port: Port = None,
    database_url: DatabaseUrl = None,
    cluster: Annotated[
        bool | None, Option(help="Share a PostgreSQL database with other servers and workers.")
    ] = None,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Answer other machines without asking for credentials.")
    ] = False,
    reload: Annotated[
        bool, Option("--reload", help="Restart when the code, the config or .env changes.")
    ] = False,
    announce: Annotated[bool, Option(hidden=True)] = True,  # The reloader does it for its child.
) -> None:
    """Serve the project's graphs, or else the bundled examples."""
    if not reload:
        gc.disable()  # Imports leave no garbage. The server turns it on again once it is up.
    from stepwire_server.cli import hosting

    options = _given(config=config, host=host, port=port, database_url=database_url)
    options |= _given(cluster=cluster, no_auth=no_auth or None)
    with _command(CANT_START, reads_env_file=not reload):
        if reload:
            from stepwire_server.cli.reloading import serve_and_reload

            serve_and_reload(options)
        else:
            hosting.serve(hosting.read_settings(options), announce=announce)


@main.command()
def worker(
    config: Config = None, host: Host = None, port: Port = None, database_url: DatabaseUrl = None
) -> None:
    """Execute a cluster's runs, without serving the API."""
    from stepwire_server.cli import hosting

    options = _given(config=config, host=host, port=port, database_url=database_url)
    with _command(CANT_START):
        hosting.serve(hosting.read_settings(options | {"cluster": True, "serve_api": False}))


@main.command()
def migrate(database_url: DatabaseUrl = None) -> None:
    """Bring the database's schema up to date.

    A server also does this when it starts.
    """
    from stepwire_server.cli import hosting

    with _command(CANT_START):
        hosting.migrate(hosting.read_settings(_given(database_url=database_url)))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
