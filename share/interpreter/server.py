"""The routes that E2B's code interpreter SDKs call."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import json
import logging
import os
import socket
import sys
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.iostream import StreamClosedError
from tornado.web import Application, RequestHandler

from .calls import Call, Json, Refusal
from .contexts import Contexts
from .evaluators import Variables

MOST_REQUEST_BYTES = 64 << 20


class Route(RequestHandler):
    # The JavaScript SDK sends the token only with code.
    needs_token = False

    def initialize(self, contexts: Contexts, token_digest: bytes) -> None:
        self.contexts = contexts
        self.token_digest = token_digest

    def prepare(self) -> None:
        token = self.request.headers.get("X-Access-Token", "")
        is_right = hmac.compare_digest(hashlib.sha256(token.encode()).digest(), self.token_digest)
        if (token or self.needs_token) and not is_right:
            raise Refusal(401, "this needs the sandbox's access token, in X-Access-Token")

    def fields(self) -> Json:
        try:
            fields = json.loads(self.request.body or "{}")
            json.dumps(fields, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"the body must be JSON in Unicode: {error}") from None
        if not isinstance(fields, dict):
            raise Refusal(400, "the body must be a JSON object")
        return fields

    def reply(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(value))

    def log_exception(self, *details: Any) -> None:
        """The client is told instead."""

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1]
        self.set_status(error.status if isinstance(error, Refusal) else status_code)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(str(error))


def text_in(fields: Json, name: str) -> str:
    text = fields.get(name)
    if not isinstance(text, (str, type(None))):
        raise Refusal(400, f"{name} must be a string")
    return text or ""


def variables_in(fields: Json) -> Variables:
    variables = fields.get("env_vars") or {}
    if not isinstance(variables, dict) or not all(
        name and isinstance(value, str) and "=" not in name and "\0" not in name + value
        for name, value in variables.items()
    ):
        raise Refusal(400, "envs must map names without = to strings, and have no NUL")
    return variables


class StreamedCall(Call):
    def __init__(self, route: Route) -> None:
        super().__init__()
        self._route = route

    async def transmit(self, line: str) -> None:
        if not self.has_left:
            self._route.write(line + "\n")
            with contextlib.suppress(StreamClosedError):
                await self._route.flush()


class Execute(Route):
    needs_token = True

    def prepare(self) -> None:
        self.call = StreamedCall(self)
        super().prepare()

    def on_connection_close(self) -> None:
        self.call.has_left = True

    async def post(self) -> None:
        fields = self.fields()
        code, variables = text_in(fields, "code"), variables_in(fields)
        name, language = text_in(fields, "context_id"), text_in(fields, "language")
        if name and language:
            raise Refusal(400, "give a context or a language, not both")
        context = self.contexts.find(name) if name else self.contexts.default(language)
        context.check(variables)
        self.set_header("Content-Type", "application/x-ndjson")
        # From here on, the SDK counts the code's time limit and no longer the request's.
        self.flush()
        try:
            await context.execute(code, variables, self.call)
        except Exception as error:
            # A stream that merely ends would read as a success.
            await self.call.fail("UnexpectedEndOfExecution", f"the server failed: {error!r}")


class AllContexts(Route):
    def get(self) -> None:
        self.reply([context.describe() for context in self.contexts.by_id.values()])

    async def post(self) -> None:
        fields = self.fields()
        context = self.contexts.add(text_in(fields, "language"), text_in(fields, "cwd"))
        try:
            await context.prepare()
        except Refusal:
            self.contexts.remove(context)
            raise
        self.reply(context.describe())


class OneContext(Route):
    def delete(self, name: str) -> None:
        self.contexts.remove(self.contexts.find(name))
        self.reply(None)


class Restart(Route):
    async def post(self, name: str) -> None:
        await self.contexts.find(name).restart()
        self.reply(None)


class Health(Route):
    def get(self) -> None:
        self.reply("OK")


async def serve(listener: socket.socket, own_variables: Variables) -> None:
    contexts = Contexts(own_variables)
    shared = {"contexts": contexts, "token_digest": base64.b64decode(own_variables["HUTCH_INTERPRETER_TOKEN_DIGEST"])}
    routes = {
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
        "/health": Health,
    }
    application = Application([(path, route, shared) for path, route in routes.items()])
    listener.setblocking(False)
    HTTPServer(application, max_body_size=MOST_REQUEST_BYTES).add_socket(listener)
    # The first call tries again, and reports what is wrong.
    with contextlib.suppress(Refusal):
        await contexts.default("python").prepare()
    await asyncio.Event().wait()


def main(listener: socket.socket, own_variables: Variables) -> None:
    logging.getLogger("tornado.access").disabled = True
    # So that `python` and `pip` are those of the kernel.
    programs, path = os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)
    if programs not in path.split(":"):
        os.environ["PATH"] = f"{programs}:{path}"
    asyncio.run(serve(listener, own_variables))
