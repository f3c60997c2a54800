"""A shell that keeps its variables, functions and directory from one call to the next."""

import contextlib
import fcntl
import os
import re
import shlex
import subprocess
import tempfile

from .calls import Call, Refusal
from .evaluators import Ended, Evaluator, Variables

# Above those that scripts use.
FIRST_DESCRIPTOR = 300


class Bash(Evaluator):
    """It is interactive, since only then does an interrupt end the code and leave the shell."""

    def __init__(self, directory: str) -> None:
        super().__init__()
        self._script = self.resources.enter_context(tempfile.TemporaryFile())
        self._reports, reporter = os.pipe()
        self.resources.callback(os.close, self._reports)
        os.set_blocking(self._reports, False)
        self._number = 0
        self._source = fcntl.fcntl(self._script, fcntl.F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR)
        self._reporter = fcntl.fcntl(reporter, fcntl.F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR)
        self._errors = FIRST_DESCRIPTOR - 1
        try:
            self.spawn(
                ["bash", "--noprofile", "--norc", "--noediting", "-i", "+H", "+m"],
                cwd=directory,
                stdin=subprocess.PIPE,
                bufsize=0,
                pass_fds=(self._source, self._reporter),
            )
        finally:
            for descriptor in (reporter, self._source, self._reporter):
                os.close(descriptor)
        assert self.process.stdin
        self._input = self.resources.enter_context(self.process.stdin)

    @staticmethod
    def check(variables: Variables) -> None:
        for name in variables:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise Refusal(400, f"bash can't have a variable named {name!r}; use letters, digits and _")

    async def greet(self, call: Call) -> None:
        # Prompts go to the shell's own stderr, and the code gets the real one.
        self._type(f"set +o history; unset HISTFILE; exec {self._errors}>&2 2>/dev/null")
        await self._await_status(call)

    async def run(self, code: str, variables: Variables, call: Call) -> None:
        self._number += 1
        self._script.seek(0)
        self._script.truncate()
        self._script.write(code.encode())
        self._script.flush()
        await call.count(self._number)
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        streams = f"</dev/null 2>&{self._errors} {self._errors}>&- {self._reporter}>&-"
        self._type(f"{self._report('began')}; {settings} . /dev/fd/{self._source} {streams}")
        try:
            status = await self._await_status(call)
        except Ended:
            # Scripts often end with `exit`.
            if (status := self.process.returncode) < 0:
                raise
        if status:
            await call.fail("ExitCode", str(status))

    def interrupt(self) -> None:
        super().interrupt()
        self._ask_for_status()  # The shell may drop what it has read ahead.

    def _ask_for_status(self) -> None:
        self._type(self._report("$?"))

    def _report(self, word: str) -> str:
        return f"builtin echo {self._number} {word} >&{self._reporter}"

    def _type(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._input.write(f"{line}\n".encode())

    async def _await_status(self, call: Call) -> int:
        self._ask_for_status()
        has_begun = False
        while True:
            try:
                reports = os.read(self._reports, 1 << 16).decode()
            except BlockingIOError:
                reports = ""
            await self.pass_output(call)
            for report in re.findall(rf"^{self._number} (began|\d+)$", reports, re.MULTILINE):
                if report != "began":
                    return int(report)
                has_begun = True
            if has_begun:
                self.interrupt_if_left(call)
            await self.wait(call, self._reports)
