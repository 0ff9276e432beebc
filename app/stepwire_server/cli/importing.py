"""The command that imports threads and items from LangGraph's databases."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy.exc import DBAPIError

from stepwire_server.cli.tally import Tally
from stepwire_server.cli.terminal import CommandError, clipped, reserve_stdout, say
from stepwire_server.errors import DatabaseInUse, StartupError, Unavailable
from stepwire_server.graphs.config_file import CONFIG_NAMES, find_config, read_project
from stepwire_server.graphs.loading import load_graphs
from stepwire_server.settings import Settings
from stepwire_server.storage.database import sqlite_file
from stepwire_server.storage.failures import cause_of
from stepwire_server.storage.postgres_url import PostgresUrl
from stepwire_server.storage.storage import Storage

if TYPE_CHECKING:
    from stepwire_langgraph.sources import Source, SourceDatabase

_LONGEST_CAUSE = 500


@dataclass(frozen=True, kw_only=True)
class ImportCommand:
    """What needs LangGraph is imported once the source is open, which proves that it is there."""

    settings: Settings
    graph: str | None
    owner: str | None
    thread_ids: tuple[str, ...]
    id_prefixes: tuple[str, ...]
    namespaces: tuple[str, ...]
    lenient: bool

    def run(self, source_url: str) -> bool:
        """Whether all that was chosen is here now."""
        if not (config := find_config(self.settings.config)):
            raise CommandError(
                f"There is no {' or '.join(CONFIG_NAMES)} here. Import in the project's folder, or "
                "give its --config."
            )
        location = _locate(source_url)
        if _is_same_file(location, sqlite_file(self.settings.database_url)):
            raise CommandError("The source is also the database. Give another --database-url.")
        reserve_stdout()
        with _opened(location) as database:
            from stepwire_langgraph.sources import Selection, source_in

            selection = Selection(self.thread_ids, self.id_prefixes, self.namespaces)
            return asyncio.run(self._import(source_in(database, selection), config))

    async def _import(self, source: Source, config: Path) -> bool:
        from stepwire_server.imports.items import import_items
        from stepwire_server.imports.owners import Owners
        from stepwire_server.imports.threads import ThreadImport

        # All is checked first, so that a wrong command makes no database.
        owners = Owners(self.owner, self.settings, source)
        graphs = await load_graphs(read_project(config))
        threads = ThreadImport(source, graphs, self.graph, owners, lenient=self.lenient)
        tallies = Tally("Threads", source.count_threads()), Tally("Items", source.count_items())
        storage = await _open_storage(self.settings)
        database = storage.database
        try:
            say(f"Database: {database}")
            await tallies[0].follow(threads.into(database))
            await tallies[1].follow(import_items(source, owners, database))
        except (Unavailable, DBAPIError) as error:
            cause = cause_of(error)
            raise CommandError(
                f"Can't write to the database {database}: {cause}. Repeat the command."
            ) from None
        finally:
            await storage.close()
        if owners.out_of_reach:
            say(
                "The source's users are the owners. Each needs an API key under that name.",
                "yellow",
            )
        return not any(tally.has_failures for tally in tallies)


def _locate(url: str) -> Path | PostgresUrl:
    try:
        file = sqlite_file(url)
        return file.expanduser() if file else PostgresUrl(url)
    except StartupError as error:
        raise CommandError(str(error).replace("The database URL", "SOURCE_URL")) from None


def _is_same_file(source: object, target: Path | None) -> bool:
    if not (isinstance(source, Path) and target):
        return False
    target = target.expanduser()
    return source.exists() and target.exists() and source.samefile(target)


@contextmanager
def _opened(location: Path | PostgresUrl) -> Iterator[SourceDatabase]:
    with _naming_the_extra():
        from stepwire_langgraph.sources import SourceError
    try:
        with closing(_connect(location)) as database:
            yield database
    except SourceError as error:
        cause = clipped(str(error), _LONGEST_CAUSE)
        raise CommandError(f"Can't read the source {location}: {cause}") from None


def _connect(location: Path | PostgresUrl) -> SourceDatabase:
    with _naming_the_extra():
        if isinstance(location, Path):
            from stepwire_langgraph.sources.sqlite import SqliteSource

            return SqliteSource(location)
        from stepwire_langgraph.sources.postgres import PostgresSource

        return PostgresSource(location.keywords())


@contextmanager
def _naming_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise CommandError(
            f"{clipped(str(error), _LONGEST_CAUSE)}. To import, run: pip install 'stepwire[import]'"
        ) from None


async def _open_storage(settings: Settings) -> Storage:
    """As a cluster's member. Only those expect others to write, and SQLite has none."""
    storage = Storage(settings.database_url, settings.direct_database_url, settings.encryption_key)
    try:
        await storage.open(shared=True)
    except DatabaseInUse:
        raise CommandError(
            f"A server is using the database {storage.database}. Stop it, import, and start it "
            "again. Only servers that were started with --cluster can go on during an import."
        ) from None
    return storage
