"""The commands and their options. Each imports its work when called, so that help is instant."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click import argument, option

from stepwire_server.cli.arguments import read_answer, read_input, read_object
from stepwire_server.cli.terminal import ABANDONED, CommandError, say
from stepwire_server.errors import StartupError

CANT_START = 1
NOT_DONE = 2
"""For the commands whose 1 means that the run failed."""

_url = option(
    "--url", metavar="URL", help="A server. Default: STEPWIRE_URL, or else the project here."
)
_json = option("--json", is_flag=True, help="Print JSON only, and ask nothing.")
_detach = option("--detach", is_flag=True, help="Don't wait for the run to end.")
_options = option(
    "--options", metavar="JSON", help="More fields of the request, such as context and config."
)
_graph_filter = option("--graph", metavar="NAME", help="Only those of this graph.")
_status_filter = option("--status", metavar="NAME", help="Only those with this status.")
_limit = option(
    "--limit", type=click.IntRange(1, 10**9), default=20, metavar="N", help="Default: 20."
)
_config = option(
    "--config", metavar="FILE", help="Lists the graphs. Default: stepwire.json, or langgraph.json."
)
_host = option("--host", metavar="ADDRESS", help="Where to listen. Default: 127.0.0.1.")
_port = option("--port", type=int, metavar="NUMBER", help="Default: 8000.")
_database_url = option(
    "--database-url", metavar="URL", help="SQLite or PostgreSQL. Default: sqlite:///stepwire.db."
)
_executors = option(
    "--executors",
    type=int,
    metavar="N",
    help="How many processes run graphs. With 0, the server's own does. Default: 1.",
)


@contextmanager
def _command(exit_code: int = NOT_DONE, *, reads_env_file: bool = True) -> Iterator[None]:
    """What is the user's to fix is told in one line."""
    from stepwire_server.cli.environment import load_env_file

    try:
        if reads_env_file:
            load_env_file()
        yield
    except (CommandError, StartupError) as error:
        say(f"Error: {error}", "red")
        sys.exit(exit_code)
    except KeyboardInterrupt:
        sys.exit(ABANDONED)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of this file, which is that of first need."""
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["--help", "-h"]})
@click.version_option(package_name="stepwire", message="stepwire %(version)s")
def main() -> None:
    """Run stateful agent graphs. Settings are read from STEPWIRE_* variables and from .env."""
    # Where it finds rich installed, httpx loads a command line of its own, which triples the time
    # of its import. It does without if that module can't be imported.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


@main.command()
@argument("folder", type=Path, default=".")
def init(folder: Path) -> None:
    """Start a project with one small graph."""
    from stepwire_server.cli.scaffold import start_project

    with _command(CANT_START, reads_env_file=False):
        start_project(folder)


@main.command()
@argument("graph")
@option("--input", metavar="JSON", help="JSON, @file, or - for stdin.")
@option("--thread", metavar="ID", help="Made if it is new. Default: a new one.")
@_options
@_url
@_json
@_detach
def run(
    graph: str, input: str | None, thread: str | None, options: str | None, **manner: Any
) -> None:
    """Run a graph, and show its progress.

    Ctrl-C drains the run, and a second Ctrl-C cancels it.

    Exit codes: 0 success, 1 error, 2 not started, 3 interrupted, 4 drained, 5 cancelled.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        fields = read_object("--options", options) | _given(thread_id=thread)
        sys.exit(RunCommands(**manner).run(graph, read_input(input), fields))


@main.command()
@argument("thread")
@option("--answer", metavar="TEXT|JSON", help="For the one open question.")
@option("--answers", metavar="JSON", help="By interrupt id.")
@option("--pause", type=int, metavar="N", help="Go on only if the thread is still at this pause.")
@_options
@_url
@_json
@_detach
def resume(
    thread: str,
    answer: str | None,
    answers: str | None,
    pause: int | None,
    options: str | None,
    **manner: Any,
) -> None:
    """Go on from where a thread stopped.

    It takes Ctrl-C, and exits, as `run` does.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        by_id = read_object("--answers", answers) or None
        fields = read_object("--options", options) | _given(answers=by_id, pause=pause)
        given = [] if answer is None else [read_answer(answer)]
        sys.exit(RunCommands(**manner).resume(thread, given, fields))


@main.command()
@argument("run")
@_url
@_json
def follow(run: str, **manner: Any) -> None:
    """Show a run's events, from its first to its end.

    RUN is a run's id, or a thread's for its current run. Ctrl-C leaves the run going. It exits as
    `run` does.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        sys.exit(RunCommands(**manner).follow(run))


@main.command()
@argument("run")
@option(
    "--reason", default="requested", metavar="TEXT", help="What nodes read as runtime.drain_reason."
)
@_url
@_json
@_detach
def drain(run: str, reason: str, **manner: Any) -> None:
    """Stop a run once its running nodes have finished.

    RUN is a run's id, or a thread's for its current run.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        RunCommands(**manner).stop(run, lambda client, run: client.drain(run, reason))


@main.command()
@argument("run")
@option("--rollback", is_flag=True, help="Also undo its finished steps.")
@_url
@_json
@_detach
def cancel(run: str, rollback: bool, **manner: Any) -> None:
    """Stop a run now.

    RUN is a run's id, or a thread's for its current run.
    """
    from stepwire_server.cli.running import RunCommands

    with _command():
        RunCommands(**manner).stop(run, lambda client, run: client.cancel(run, rollback=rollback))


@main.command()
@option("--thread", "thread_id", metavar="ID", help="Only those of this thread.")
@_graph_filter
@_status_filter
@_limit
@_url
@_json
def runs(url: str | None, json: bool, limit: int, **filters: str | None) -> None:
    """List runs, newest first."""
    from stepwire_server.cli.listing import Listing

    with _command():
        Listing(url, json, limit).runs(**filters)


@main.command()
@_graph_filter
@_status_filter
@_limit
@_url
@_json
def threads(url: str | None, json: bool, limit: int, **filters: str | None) -> None:
    """List threads, newest first.

    Those that wait for an answer have the status `interrupted`.
    """
    from stepwire_server.cli.listing import Listing

    with _command():
        Listing(url, json, limit).threads(**filters)


@main.command()
@_config
@_host
@_port
@_database_url
@_executors
@option(
    "--cluster/--no-cluster",
    default=None,
    help="Share a PostgreSQL database with other servers and workers.",
)
@option(
    "--no-auth",
    is_flag=True,
    default=None,
    help="Answer other machines without asking for credentials.",
)
@option("--reload", is_flag=True, help="Load the code, the config and .env again when they change.")
def serve(reload: bool, **options: Any) -> None:
    """Serve the project's graphs, or else the bundled examples."""
    gc.disable()  # Imports leave no garbage. The server turns it on again once it is up.
    from stepwire_server.cli import serving

    with _command(CANT_START, reads_env_file=not reload):
        if reload:
            from stepwire_server.cli.reloading import Reloader

            Reloader(_given(**options)).serve()
        else:
            serving.serve(serving.read_settings(_given(**options)))


@main.command()
@_config
@_host
@_port
@_database_url
@_executors
def worker(**options: Any) -> None:
    """Execute a cluster's runs, without serving the API."""
    from stepwire_server.cli import serving

    with _command(CANT_START):
        serving.serve(serving.read_settings(_given(**options, cluster=True, serve_api=False)))


@main.command()
@_database_url
def migrate(**options: Any) -> None:
    """Bring the database's schema up to date.

    A server also does this when it starts.
    """
    from stepwire_server.cli import serving

    with _command(CANT_START):
        serving.migrate(serving.read_settings(_given(**options)))


@main.command()
@_database_url
def encrypt(**options: Any) -> None:
    """Encrypt what is stored with the first key of STEPWIRE_ENCRYPTION_KEY.

    Stop every server first. It is safe to interrupt and to repeat. Once it has finished, the other
    keys can be dropped.
    """
    from stepwire_server.cli import encrypting, serving

    with _command(CANT_START):
        encrypting.encrypt(serving.read_settings(_given(**options)))


# Click would quote an extra argument in its error, and that may be a URL with a password.
@main.command("import", context_settings={"allow_extra_args": True})
@argument("source_url")
@option("--graph", metavar="NAME", help="The threads' graph. Aegra's threads name their own.")
@option("--thread", "thread_ids", metavar="ID", multiple=True, help="Take this thread.")
@option(
    "--prefix",
    "id_prefixes",
    metavar="TEXT",
    multiple=True,
    help="Take threads whose ids start so.",
)
@option(
    "--namespace", "namespaces", metavar="A.B", multiple=True, help="Take the items under this one."
)
@option("--owner", metavar="NAME", help="Who gets them. {user} stands for Aegra's user.")
@option("--lenient", is_flag=True, help="Also take threads whose nodes or classes are gone.")
@_config
@_database_url
def import_(source_url: str, config: str | None, database_url: str | None, **choices: Any) -> None:
    """Copy threads and items from LangGraph's or Aegra's database.

    SOURCE_URL is postgresql://user@host/database or sqlite:///path, and is only read. Without
    --thread, --prefix or --namespace, everything is taken. It is safe to interrupt and to repeat.

    Exit codes: 0 all is here, 1 some could not be taken, 2 not started or not finished.
    """
    from stepwire_server.cli import serving
    from stepwire_server.cli.importing import ImportCommand

    with _command():
        if click.get_current_context().args:
            raise CommandError(
                "Give one SOURCE_URL. The database to import into is --database-url."
            )
        settings = serving.read_settings(_given(config=config, database_url=database_url))
        sys.exit(0 if ImportCommand(settings=settings, **choices).run(source_url) else 1)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
