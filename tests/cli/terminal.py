"""Runs commands as a user would: in a folder, through pipes or on a real terminal."""

import codecs
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Condition, Thread

from tests.support.ports import free_port
from tests.support.server import PATIENCE

CTRL_C, CTRL_D = "\x03", "\x04"
STEPWIRE = (sys.executable, "-P", "-m", "stepwire_server")

_ON_THE_TERMINAL = """
import os, signal, sys
os.login_tty(0)
signal.signal(signal.SIGINT, signal.SIG_DFL)  # It is ignored if the tests run in the background.
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    """A command on a pseudo-terminal. `screen` is all that it has shown."""

    def __init__(self, command, folder, env):
        self._keyboard, device = os.openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", _ON_THE_TERMINAL, *command],
            stdin=device,
            cwd=folder,
            env=env,
        )
        os.close(device)
        self.screen = ""
        self._seen = 0
        self._closed = False
        self._shown = Condition()
        self._reader = Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        os.close(self._keyboard)

    def expect(self, text):
        return self.expect_pattern(re.escape(text))

    def expect_pattern(self, pattern):
        """Wait until it shows, after whatever was expected before."""
        search = re.compile(pattern, re.MULTILINE).search
        with self._shown:
            self._shown.wait_for(lambda: search(self.screen, self._seen) or self._closed, PATIENCE)
            found = search(self.screen, self._seen)
        assert found, f"{pattern!r} never showed:\n{self.screen}"
        self._seen = found.end()
        return self

    def type(self, keys):
        os.write(self._keyboard, keys.encode())
        return self

    def answer(self, text):
        return self.expect_pattern("^> ").type(f"{text}\n")

    def exit_code(self):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def _read(self):
        decode = codecs.getincrementaldecoder("utf-8")().decode
        with suppress(OSError):
            while chunk := os.read(self._keyboard, 65536):
                with self._shown:
                    self.screen += decode(chunk).replace("\r", "")
                    self._shown.notify_all()
        with self._shown:
            self._closed = True
            self._shown.notify_all()


class Shell(ExitStack):
    """A folder and an environment, in which not even a default leads to a stranger's port."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("STEPWIRE_", "OPENAI_"))
        }
        self.env |= {"STEPWIRE_PORT": str(self.port), "NO_COLOR": "1", "COLUMNS": "120"}

    def pipe(self, *arguments, stdin="", **env):
        """Run `stepwire` to its end."""
        return subprocess.run(
            [*STEPWIRE, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=self.folder,
            env=self.env | env,
            timeout=PATIENCE,
            check=False,
        )

    def terminal(self, *arguments, **env):
        """Start `stepwire` on a terminal."""
        return self.enter_context(Terminal([*STEPWIRE, *arguments], self.folder, self.env | env))

    def line(self, command, **env):
        """Start a line of shell on a terminal, with this interpreter's programs."""
        programs = {
            "stepwire": STEPWIRE,
            "uvicorn": (sys.executable, "-m", "uvicorn"),
            "python": (sys.executable,),
        }
        command = re.sub(
            rf"(?:^|(?<=\| ))({'|'.join(programs)})(?= )",
            lambda name: shlex.join(programs[name[0]]),
            command,
        )
        return self.enter_context(Terminal(["bash", "-c", command], self.folder, self.env | env))


def only_error(result, code=2):
    """The one line in which a command has said what is wrong."""
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Database: ")]
    assert (result.returncode, result.stdout, len(lines)) == (code, "", 1), result.stderr
    assert lines[0].startswith("Error: ")
    return lines[0]
