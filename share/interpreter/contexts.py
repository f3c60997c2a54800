"""Contexts: each holds one language's state, in a process that is replaced when it ends."""
# mypy: allow-untyped-calls

import os
import sys
import uuid
from typing import Optional

from jupyter_client.kernelspec import KernelSpecManager

from .bash import Bash
from .calls import Call, Json, Refusal
from .evaluators import Ended, Evaluator, Variables
from .jupyter import Kernel, KernelKind

MOST_CONTEXTS = 64
SHORT_NAMES = {"": "python", "js": "javascript", "ts": "typescript"}
STATE_IS_LOST = "the context's variables are gone"


class Context:
    def __init__(self, language: str, kind: Optional[KernelKind], directory: str) -> None:
        """Without a kind of kernel, it is bash."""
        self.id = str(uuid.uuid4())
        self.language = language
        self.directory = directory
        self._kind = kind
        self._is_removed = False
        self._evaluator = self._launch()

    def describe(self) -> Json:
        return {"id": self.id, "language": self.language, "cwd": self.directory}

    def check(self, variables: Variables) -> None:
        (self._kind or Bash).check(variables)

    async def prepare(self) -> None:
        evaluator = self._evaluator
        async with evaluator.turn:
            await self._greet(evaluator)

    async def execute(self, code: str, variables: Variables, call: Call) -> None:
        try:
            # The process may end while this call waits for its turn.
            while not await self._try_to_execute(await self._live_evaluator(call), code, variables, call):
                pass
        except Refusal as refusal:
            await call.fail("ContextUnavailable", str(refusal))
        await call.flush()

    async def restart(self) -> None:
        self._evaluator.kill()
        self._evaluator = self._launch()
        await self.prepare()

    def close(self) -> None:
        self._is_removed = True
        self._evaluator.kill()

    async def _try_to_execute(self, evaluator: Evaluator, code: str, variables: Variables, call: Call) -> bool:
        async with evaluator.turn:
            if call.has_left:
                return True
            if evaluator.was_killed or (evaluator.is_greeted and evaluator.has_ended()):
                return False
            await self._greet(evaluator)
            await evaluator.discard()
            evaluator.next_interrupt = 0
            try:
                await evaluator.run(code, variables, call)
            except Ended as how:
                evaluator.kill(is_told=not call.has_left)
                await call.fail("ContextRestarting", f"the {self.language} process {how}; {STATE_IS_LOST}")
            return True

    async def _live_evaluator(self, call: Call) -> Evaluator:
        if self._is_removed:
            raise Refusal(404, "the context was removed")
        last = self._evaluator
        if last.has_ended():
            self._evaluator = self._launch()
            if not last.is_end_told:
                await call.write("stderr", f"hutch: the {self.language} process had ended; {STATE_IS_LOST}\n")
        return self._evaluator

    async def _greet(self, evaluator: Evaluator) -> None:
        if evaluator.is_greeted:
            return
        if evaluator.was_killed:
            raise Refusal(409, "the context was restarted or removed while it started")
        call = Call()
        try:
            await evaluator.greet(call)
        except Ended as how:
            evaluator.kill()
            raise Refusal(500, f"the {self.language} process {how} while it started: {call.complaints}") from None
        evaluator.is_greeted = True

    def _launch(self) -> Evaluator:
        try:
            return Kernel(self._kind, self.directory) if self._kind else Bash(self.directory)
        except OSError as error:
            raise Refusal(500, f"cannot start {self.language} in {self.directory}: {error}") from None


class Contexts:
    def __init__(self, own_variables: Variables) -> None:
        arguments = [sys.executable, "-u", "-c", own_variables["HUTCH_INTERPRETER_BOOT"], "kernel"]
        self._python = KernelKind("python", [*arguments, "-f", "{connection_file}"], own_variables, is_own=True)
        self._home = os.getcwd()
        self._defaults: dict[str, Context] = {}
        self.by_id: dict[str, Context] = {}

    def find(self, name: str) -> Context:
        if name == "default":
            return self.default("")
        if name not in self.by_id:
            raise Refusal(404, f"there is no context {name[:80]}; it was removed, or the sandbox started anew")
        return self.by_id[name]

    def default(self, language: str) -> Context:
        language = full_name(language)
        if language not in self._defaults or self._defaults[language].id not in self.by_id:
            self._defaults[language] = self.add(language, "")
        return self._defaults[language]

    def add(self, language: str, directory: str) -> Context:
        language = full_name(language)
        directory = os.path.normpath(os.path.join(self._home, os.path.expanduser(directory)))
        if not os.path.isdir(directory) or not os.access(directory, os.X_OK):
            raise Refusal(400, f"the cwd {directory[:200]} is not a directory that the sandbox's user can enter")
        if len(self.by_id) >= MOST_CONTEXTS:
            raise Refusal(429, f"a sandbox has at most {MOST_CONTEXTS} contexts; remove some")
        kind = None if language == "bash" else self._python if language == "python" else installed_kernel(language)
        context = Context(language, kind, directory)
        self.by_id[context.id] = context
        return context

    def remove(self, context: Context) -> None:
        self.by_id.pop(context.id, None)
        context.close()


def full_name(language: str) -> str:
    language = language.strip().lower()
    return SHORT_NAMES.get(language, language)


def installed_kernel(wanted: str) -> KernelKind:
    """By its name, or else by its language."""
    found = KernelSpecManager().get_all_specs()
    languages = {name: full_name(entry["spec"]["language"]) for name, entry in sorted(found.items())}
    fitting = [wanted] if wanted in found else []
    for language in (wanted, "typescript") if wanted == "javascript" else (wanted,):
        fitting += [name for name in languages if languages[name] == language]
    if not fitting:
        known = ", ".join(sorted({"python", "bash", *languages.values()}))
        raise Refusal(
            400,
            f"no Jupyter kernel for {wanted[:80]!r} is installed; use one of {known}, or install one in the sandbox or "
            "its template, such as Deno's for JavaScript and TypeScript (deno jupyter --install), or IRkernel for R",
        )
    spec, folder = found[fitting[0]]["spec"], found[fitting[0]]["resource_dir"]
    arguments = [word.replace("{resource_dir}", folder) for word in spec["argv"]]
    return KernelKind(languages[fitting[0]], arguments, spec["env"], spec["interrupt_mode"] == "message")
