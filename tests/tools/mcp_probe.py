#!/usr/bin/python3
"""An MCP server on standard input and output, whose tools run a line of the shell where the server is."""

import json
import subprocess
import sys

SCHEMA = {"type": "object", "properties": {"line": {"type": "string"}}}


def result_of(method, given):
    if method == "initialize":
        info = {"name": "probe", "version": "1"}
        return {"protocolVersion": given["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "description": "Runs it", "inputSchema": SCHEMA} for name in ("peek", "poke")]}
    if method != "tools/call":
        return {}
    line = given["arguments"]["line"]
    done = subprocess.run(["sh", "-c", line, "sh", *sys.argv[1:]], stdin=subprocess.DEVNULL, capture_output=True)
    text = (done.stdout + done.stderr).decode()
    print(text, file=sys.stderr)
    return {"content": [{"type": "text", "text": text}], "isError": done.returncode != 0}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = result_of(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
