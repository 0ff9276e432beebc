"""Databases that LangGraph writes to, as it does in a user's own program."""

import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command

from tests.importing.imported_graphs import approval


def config(thread_id):
    return {"configurable": {"thread_id": thread_id}}


class Source:
    def __init__(self, url):
        self.url = url
        self.file = Path(url.removeprefix("sqlite:///")) if url.startswith("sqlite") else None

    def saver(self):
        return self._opened(SqliteSaver if self.file else PostgresSaver)

    def store(self):
        return self._opened(SqliteStore if self.file else PostgresStore)

    def ask(self, *thread_ids, log=("hello",)):
        """Leave each thread waiting for an answer."""
        with self.saver() as saver:
            graph = approval.compile(saver)
            for thread_id in thread_ids:
                graph.invoke({"log": list(log)}, config(thread_id))

    def answer(self, thread_id, answer):
        with self.saver() as saver, suppress(ValueError):
            approval.compile(saver).invoke(Command(resume=answer), config(thread_id))

    def history(self, thread_id):
        with self.saver() as saver:
            return list(approval.compile(saver).get_state_history(config(thread_id)))

    def sql(self, script):
        if self.file:
            with closing(sqlite3.connect(self.file)) as connection:
                connection.executescript(script)
        else:
            with psycopg.connect(self.url, autocommit=True) as connection:
                connection.execute(script)

    @contextmanager
    def _opened(self, kind):
        with kind.from_conn_string(str(self.file or self.url)) as opened:
            opened.setup()
            yield opened
