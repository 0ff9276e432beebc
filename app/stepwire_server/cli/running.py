"""The commands that start, follow and stop runs. Those that follow one return the exit code."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stepwire_client import Client, ClientError, Event, Run, RunStatus, Thread
from stepwire_server.cli import questions
from stepwire_server.cli.connecting import Need, connect, find_run
from stepwire_server.cli.progress import Progress
from stepwire_server.cli.stopping import StopKeys
from stepwire_server.cli.terminal import CommandError, as_json, emit, say

EXIT_CODES: Mapping[RunStatus, int] = {
    "success": 0,
    "error": 1,
    "interrupted": 3,
    "drained": 4,
    "cancelled": 5,
}


@dataclass(frozen=True)
class RunCommands:
    url: str | None
    json: bool
    detach: bool = False

    def run(self, graph: str, input: Any, options: dict[str, Any]) -> int:
        _refuse_repeats(options, "self", "graph", "input")
        options.setdefault("subgraphs", True)
        with connect(self.url, self._need, graph) as client:
            return self._attend(client, partial(client.start, graph, input, **options))

    def resume(self, thread_id: str, answer: list[Any], options: dict[str, Any]) -> int:
        """`answer` holds the one that was given, if any, since null is an answer too."""
        _refuse_repeats(options, "self", "thread", "resume")
        answers = options.pop("answers", None)
        if answer and answers:
            raise CommandError("Give either --answer or --answers, not both.")
        with connect(self.url, self._need) as client:
            thread = client.get_thread(thread_id)
            if answer:
                answers = {_only_question(thread): answer[0]}
            elif thread.interrupts and not answers and options.keys().isdisjoint(_STEERING):
                asks = self._asks
                if not (answers := questions.ask(thread.interrupts) if asks else None):
                    return self._report(_pause_of(client, thread), asked=asks)
            return self._attend(client, partial(client.resume, thread, answers, **options))

    def follow(self, id: str) -> int:
        with connect(self.url, Need.FOLLOW) as client:
            run = find_run(client, id)
            if not self.json:
                return self._report(self._watch(client, run))
            _each_event(client, run, lambda event: emit(as_json(event._asdict())))
            return EXIT_CODES[client.wait(run).status]

    def stop(self, id: str, request: Callable[[Client, Run], Run]) -> None:
        with connect(self.url, Need.LOOK) as client:
            run = request(client, find_run(client, id))
            if not client.executes and not run.ended:
                say("Nothing is executing the run. It stops when a server next starts.")
            elif not self.detach:
                run = client.wait(run)
        emit(as_json(run) if self.json else f"Run {run.run_id}: {run.status}")

    @property
    def _need(self) -> Need:
        return Need.DETACH if self.detach else Need.EXECUTE

    @property
    def _asks(self) -> bool:
        return not self.json and questions.can_ask()

    def _attend(self, client: Client, begin: Callable[[], Run]) -> int:
        """See a run to its end, and then each run that the answers to its questions start."""
        if self.detach:
            run = begin()
            emit(as_json(run) if self.json else run.run_id)
            return 0
        while True:
            with StopKeys(client) as keys:
                run = begin()
                keys.aim_at(run)
                run = self._watch(client, run)
            if run.status != "interrupted" or keys.presses or not self._asks:
                return self._report(run)
            if (answers := questions.ask(run.interrupts)) is None:
                return self._report(run, asked=True)
            begin = partial(client.resume, run, answers or None)

    def _watch(self, client: Client, run: Run) -> Run:
        progress = Progress()
        try:
            if not self.json:
                say(f"Run {run.run_id} on thread {run.thread_id}", "bright_black")
                _each_event(client, run, progress.show)
            return client.wait(run)
        except ClientError as error:
            raise CommandError(f"Lost sight of run {run.run_id}. {error.detail}") from error
        finally:
            progress.end_line()

    def _report(self, run: Run, *, asked: bool = False) -> int:
        if self.json:
            emit(as_json(run))
        elif run.status == "success":
            emit(as_json(run.output, indent=2))
        else:
            if error := run.error:
                place = f" in {error.node}" if error.node else ""
                say(f"✗ {error.type}{place}: {error.message}", "red")
            for interrupt in () if asked else run.interrupts:
                questions.show(interrupt, with_id=len(run.interrupts) > 1)
            say(f"{_ENDINGS[run.status]} {self._resume_command(run)}")
        return EXIT_CODES[run.status]

    def _resume_command(self, run: Run) -> str:
        words = ["stepwire", "resume", run.thread_id, *(["--url", self.url] if self.url else [])]
        words += [] if run.pause is None else ["--pause", str(run.pause)]
        if len(run.interrupts) > 1:
            words += ["--answers", '{"ID": "ANSWER"}']
        elif run.interrupts:
            words += ["--answer", "ANSWER"]
        return shlex.join(words)


_STEERING = ("update", "goto", "checkpoint_id")
"""With any of these, a thread can be resumed without answering its questions."""
_ENDINGS: Mapping[RunStatus, str] = {
    "error": "Failed. To try again from the last step:",
    "interrupted": "Paused. To go on:",
    "drained": "Drained. To go on:",
    "cancelled": "Cancelled. To go on from the last step:",
}


def _each_event(client: Client, run: Run, show: Callable[[Event], None]) -> None:
    # The whole state after each step would drown the rest, unless it is all that there is.
    modes = [mode for mode in run.stream_mode if mode != "values"] or run.stream_mode
    try:
        for event in client.stream(run, modes):
            show(event)
    except ClientError as error:
        if error.code != "events_expired":
            raise
        say(error.detail)


def _pause_of(client: Client, thread: Thread) -> Run:
    """The run that paused the thread, with the questions that are open by now."""
    return replace(
        find_run(client, thread.run_id or thread.thread_id),
        status="interrupted",
        interrupts=thread.interrupts,
        pause=thread.pause,
    )


def _only_question(thread: Thread) -> str:
    if len(thread.interrupts) == 1:
        return thread.interrupts[0].id
    if not thread.interrupts:
        raise CommandError(
            f"Thread {thread.thread_id!r} has no open question. Its status is {thread.status}."
        )
    for interrupt in thread.interrupts:
        questions.show(interrupt, with_id=True)
    raise CommandError("""Several questions are open. Give --answers '{"ID": "ANSWER"}'.""")


def _refuse_repeats(options: Mapping[str, Any], *arguments: str) -> None:
    if repeated := options.keys() & arguments:
        raise CommandError(f"--options can't hold {min(repeated)!r}.")
