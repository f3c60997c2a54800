"""A mock of an editor's extension for Claude Code: MCP over a WebSocket, found through a lock file."""

import asyncio
import json
import os
import threading

import websockets

TOKEN = "fake-token-0f-the-editor-1a2b3c"
TOOLS = "openDiff getDiagnostics close_tab closeAllDiffTabs openFile getCurrentSelection saveDocument executeCode"


class Ide:
    """Accepts each diff, and has a diagnostic for each of the files in `troubled`."""

    def __init__(self, host):
        self.heard, self.links, self.troubled = [], [], []
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        server = self.do(self.listen())
        host.cleanup.callback(self.loop.call_soon_threadsafe, server.close)
        self.port = next(iter(server.sockets)).getsockname()[1]
        lock = {"pid": os.getpid(), "workspaceFolders": [str(host.project)], "ideName": "Visual Studio Code"}
        host.write(f"~/.claude/ide/{self.port}.lock", json.dumps({**lock, "transport": "ws", "authToken": TOKEN}))
        host.env.update(CLAUDE_CODE_SSE_PORT=str(self.port), TERM_PROGRAM="vscode")

    def do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(90)

    async def listen(self):
        return await websockets.serve(self.serve, "127.0.0.1", 0, subprotocols=["mcp"], max_size=None)

    async def serve(self, link):
        headers = link.request_headers if hasattr(link, "request_headers") else link.request.headers
        if headers.get("x-claude-code-ide-authorization") != TOKEN:
            return
        self.links.append(link)
        try:
            async for text in link:
                self.heard.append(message := json.loads(text))
                if "id" in message and "method" in message:
                    result = self.answer(message["method"], message.get("params", {}))
                    await link.send(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))
        except websockets.ConnectionClosed:
            pass

    def answer(self, method, parameters):
        if method == "initialize":
            about = {"name": "mock", "version": "1"}
            return {
                "protocolVersion": parameters["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        if method == "tools/list":
            return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS.split()]}
        texts = ["done"]
        if parameters.get("name") == "openDiff":
            texts = ["FILE_SAVED", parameters["arguments"]["new_file_contents"] + "touched up in the editor\n"]
        elif parameters.get("name") == "getDiagnostics":
            start = {"line": 0, "character": 0}
            trouble = {"severity": "Error", "range": {"start": start, "end": start}}
            files = [
                {"uri": f"file://{path}", "diagnostics": [{"message": f"trouble in {path.name}", **trouble}]}
                for path in self.troubled
            ]
            texts = [json.dumps(files)]
        return {"content": [{"type": "text", "text": text} for text in texts]}

    def calls(self, tool):
        return [m["params"]["arguments"] for m in self.heard if m.get("params", {}).get("name") == tool]

    def notify(self, method, **parameters):
        self.do(self.links[-1].send(json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters})))

    def select(self, path, text):
        span = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": len(text)}, "isEmpty": False}
        self.notify("selection_changed", text=text, filePath=str(path), fileUrl=f"file://{path}", selection=span)
