"""Decides which server a command talks to."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto

from stepwire_client import Client, ClientError, Run
from stepwire_server.cli.terminal import CommandError


class Need(Enum):
    """What a command needs of a server, which matters if it has to bring its own."""

    LOOK = auto()
    """To read and to steer, with nothing executed on its account."""
    FOLLOW = auto()
    """To see a run go on, wherever it is executed."""
    EXECUTE = auto()
    """To have a run executed for as long as the command lasts."""
    DETACH = auto()
    """To have a run executed after the command has ended."""


class Connection(Client):
    executes = True
    """False if the server is the command's own, and leaves unfinished runs as they are."""


@contextmanager
def connect(url: str | None, need: Need, graph: str | None = None) -> Iterator[Connection]:
    """To the given URL, or `STEPWIRE_URL`, or else the project in the current folder."""
    # A script's `--url "$UNSET"` must not fall through to another database.
    if url is not None and not url.strip():
        raise CommandError("--url is empty.")
    with ExitStack() as stack:
        executes = True
        if not (url := url or os.environ.get("STEPWIRE_URL")):
            with _loading():
                from stepwire_server.cli.local import project_url

                url, executes = stack.enter_context(project_url(need, graph))
        try:
            client = stack.enter_context(Connection(url))
            client.executes = executes
            yield client
        except ClientError as error:
            advice = " Put your key in STEPWIRE_API_KEY." if error.status == 401 else ""
            raise CommandError(error.detail + advice) from error


@contextmanager
def _loading() -> Iterator[None]:
    """What is loaded lasts as long as the command, so the garbage collector need never walk it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def find_run(client: Client, id: str) -> Run:
    """By its own id, or else the current or last run of the thread with that id."""
    try:
        return client.get_run(id)
    except ClientError as error:
        if error.code != "run_not_found":
            raise
    try:
        return client.get_run(client.get_thread(id).run_id or id)
    except ClientError as error:
        if error.status != 404:
            raise
    raise CommandError(f"There is no run {id!r}, and no thread of that name with a run.")
