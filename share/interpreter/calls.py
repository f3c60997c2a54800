"""What one execution sends to its client: a line of JSON for each event."""

import json
import re
import time
from typing import Any

Json = dict[str, Any]

# The SDKs' names for Jupyter's MIME types. The others are `extra`.
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# Output is gathered for this long, as Jupyter does it, so that a line is seldom split.
GATHERING_SECONDS = 0.1
GATHERED_CHARACTERS = 1 << 16


class Refusal(Exception):
    """A request that can't be served. Its text says what to do."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Call:
    """This one has no client, and keeps only the end of what went wrong."""

    def __init__(self) -> None:
        self.has_left = False
        self.has_failed = False
        self.complaints = ""
        self._gathered = {"stdout": "", "stderr": ""}
        self._due = 0.0

    async def transmit(self, line: str) -> None:
        """Waits while the client is behind."""

    async def write(self, stream: str, text: str) -> None:
        if not any(self._gathered.values()):
            self._due = time.monotonic() + GATHERING_SECONDS
        if stream == "stderr":
            self.complaints = (self.complaints + text)[-2000:]
        self._gathered[stream] += text
        if len(self._gathered[stream]) >= GATHERED_CHARACTERS or time.monotonic() >= self._due:
            await self.flush()

    async def flush(self) -> None:
        gathered, self._gathered = self._gathered, {"stdout": "", "stderr": ""}
        for stream, text in gathered.items():
            if text:
                await self.transmit(json.dumps({"type": stream, "text": text, "timestamp": time.time_ns()}))

    async def count(self, number: int) -> None:
        await self._send({"type": "number_of_executions", "execution_count": number})

    async def show(self, bundle: Json, is_main_result: bool) -> None:
        result = {FORMATS[kind]: value for kind, value in bundle.items() if kind in FORMATS}
        if "text" in result:
            text = COLOURS.sub("", str(result["text"]))
            # E2B gives a string without its quotes.
            is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
            result["text"] = text[1:-1] if is_quoted else text
        if extra := {kind: value for kind, value in bundle.items() if kind not in FORMATS}:
            result["extra"] = extra
        await self._send({"type": "result", "is_main_result": is_main_result, **result})

    async def fail(self, name: str, value: str, traceback: str = "") -> None:
        self.has_failed = True
        self.complaints = f"{name}: {value}"
        await self._send({"type": "error", "name": name, "value": value, "traceback": COLOURS.sub("", traceback)})

    async def _send(self, event: Json) -> None:
        await self.flush()
        await self.transmit(json.dumps(event))
