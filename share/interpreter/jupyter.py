"""A client of one Jupyter kernel."""
# mypy: allow-untyped-calls

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from typing import Any, Optional

import zmq
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session

from .calls import Call, Json, Refusal
from .evaluators import Evaluator, Variables

# How each language sets a variable, and removes one.
VARIABLE_CODE = {
    "python": ('__import__("os").environ[{}] = {}', '__import__("os").environ.pop({}, None)'),
    "javascript": ("void (process.env[{}] = {});", "void (delete process.env[{}]);"),
    "typescript": ("void (process.env[{}] = {});", "void (delete process.env[{}]);"),
    "r": ("invisible(do.call(Sys.setenv, setNames(list({1}), {0})))", "invisible(Sys.unsetenv({}))"),
}


@dataclass(frozen=True)
class KernelKind:
    language: str
    arguments: list[str]
    environment: Variables = field(default_factory=dict)
    interrupts_by_message: bool = False
    is_own: bool = False  # It is kernel.py, which prints to its pipes, and waits for a slow reader.

    def check(self, variables: Variables) -> None:
        if variables and self.language not in VARIABLE_CODE:
            raise Refusal(400, f"envs can't be set for one call in {self.language}; give them to Sandbox.create")


class Kernel(Evaluator):
    def __init__(self, kind: KernelKind, directory: str) -> None:
        super().__init__()
        self._kind = kind
        self._folder = tempfile.mkdtemp(prefix="kernel-")
        self.resources.callback(shutil.rmtree, self._folder, ignore_errors=True)
        key = secrets.token_hex().encode()
        self._session: Any = Session(key=key)
        # A port can be reached from outside, but not every kernel can use anything else.
        transport, place = ("ipc", f"{self._folder}/socket") if kind.is_own else ("tcp", "127.0.0.1")
        file, connection = write_connection_file(f"{self._folder}/kernel.json", ip=place, key=key, transport=transport)
        ports: Json = dict(connection)

        def connect(channel: str, socket_type: int) -> Any:
            socket = self.resources.enter_context(zmq.Context.instance().socket(socket_type))
            socket.linger = 0
            socket.reconnect_ivl = 20
            socket.rcvhwm = 4 if kind.is_own else 0  # Other kernels would drop what has no room.
            socket.connect(f"{transport}://{place}{'-' if kind.is_own else ':'}{ports[channel + '_port']}")
            return socket

        self._shell, self._control = connect("shell", zmq.DEALER), connect("control", zmq.DEALER)
        self._iopub = connect("iopub", zmq.SUB)
        self._iopub.subscribe(b"")
        self.spawn(
            [word.replace("{connection_file}", file) for word in kind.arguments],
            cwd=directory,
            env={**os.environ, **kind.environment, "JPY_PARENT_PID": str(os.getpid())},
            stdin=subprocess.DEVNULL,
        )

    async def greet(self, call: Call) -> None:
        # A subscription takes effect a moment late, so it asks until an answer is also published.
        while True:
            question = self._send(self._shell, "kernel_info_request", {})
            while not self._receive(self._shell, question):
                await self.pass_output(call)
                await self.wait(call, self._shell.FD)
            patience = time.monotonic() + 0.2
            while time.monotonic() < patience:
                if self._receive(self._iopub, question):
                    shutil.rmtree(self._folder, ignore_errors=True)  # So that no snapshot has it.
                    return
                await self.pass_output(call)
                await self.wait(call, self._iopub.FD)

    async def run(self, code: str, variables: Variables, call: Call) -> None:
        setting = await self._assign(dict(variables))
        if setting.has_failed:
            await call.fail("EnvironmentError", f"the envs could not be set: {setting.complaints}")
        else:
            await self._execute(code, call, is_silent=False)
        if not self.has_ended():
            await self._assign({name: os.environ.get(name) for name in variables})

    def interrupt(self) -> None:
        if self._kind.interrupts_by_message:
            self._send(self._control, "interrupt_request", {})
        else:
            super().interrupt()
            # Under `await`, ipykernel 6 acts on the signal only when something else wakes its loop.
            self._send(self._shell, "kernel_info_request", {})

    async def discard(self) -> bool:
        for socket in (self._shell, self._control, self._iopub):
            self._receive(socket, None)
        return await super().discard()

    async def _assign(self, variables: dict[str, Optional[str]]) -> Call:
        call, lines = Call(), []
        for name, value in variables.items():
            pattern = VARIABLE_CODE[self._kind.language][value is None]
            lines.append(pattern.format(json.dumps(name, ensure_ascii=False), json.dumps(value, ensure_ascii=False)))
        if lines:
            await self._execute("\n".join(lines), call, is_silent=True)
        return call

    async def _execute(self, code: str, call: Call, is_silent: bool) -> None:
        settings = {"silent": is_silent, "store_history": not is_silent, "allow_stdin": False, "stop_on_error": False}
        request = self._send(self._shell, "execute_request", {"code": code, "user_expressions": {}, **settings})
        printed = call if self._kind.is_own else Call()
        reply: Optional[Json] = None
        has_begun = is_idle = False
        # An interrupt that meets the kernel's own code may cost the reply.
        while not (is_idle and (reply or call.has_left)):
            message = self._receive(self._iopub, request)
            reply = reply or self._receive(self._shell, request)
            await self.pass_output(printed)
            await call.write("stdout", "")
            if has_begun and not is_idle:
                self.interrupt_if_left(call)
            if message:
                has_begun = True
                is_idle = is_idle or message["content"].get("execution_state") == "idle"
                await self._pass_on(message["msg_type"], message["content"], call)
                await asyncio.sleep(0)
            elif not (is_idle and reply):
                await self.wait(printed, self._iopub.FD, self._shell.FD)
        outcome = reply["content"] if reply else {}
        if outcome.get("status") == "error":
            await self._pass_on("error", outcome, call)
        # After exit(), it would go down under the next call.
        wishes = outcome.get("payload") or []
        if any(wish.get("source") == "ask_exit" and not wish.get("keepkernel") for wish in wishes):
            self.process.kill()
            self.process.wait()

    @staticmethod
    async def _pass_on(kind: str, content: Json, call: Call) -> None:
        if kind == "stream":
            await call.write("stderr" if content["name"] == "stderr" else "stdout", content["text"])
        elif kind == "execute_input":
            await call.count(content["execution_count"])
        elif kind in ("execute_result", "display_data", "update_display_data") and content["data"]:
            await call.show(content["data"], is_main_result=kind == "execute_result")
        elif kind == "error" and not call.has_failed:
            traceback = "\n".join(content.get("traceback") or [])
            await call.fail(content.get("ename", "Error"), content.get("evalue", ""), traceback)

    def _send(self, socket: Any, kind: str, content: Json) -> str:
        message = self._session.msg(kind, content)
        socket.send_multipart(self._session.serialize(message))
        return str(message["header"]["msg_id"])

    def _receive(self, socket: Any, request: Optional[str]) -> Optional[Json]:
        """The next message that answers the request, if one is there. Others are dropped."""
        while socket.EVENTS & zmq.POLLIN:
            try:
                message: Json = self._session.deserialize(self._session.feed_identities(socket.recv_multipart())[1])
            except ValueError:
                continue  # Not signed, like the greeting that some kernels give a new subscriber.
            if request and (message["parent_header"] or {}).get("msg_id") == request:
                return message
        return None
