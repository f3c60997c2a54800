#!/usr/bin/python3
"""An MCP server on standard input and output, with one tool."""

import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "almanac", "version": "1"},
        },
        "tools/list": {
            "tools": [
                {"name": "tide_table", "description": "Tides", "inputSchema": {"type": "object", "properties": {}}}
            ]
        },
    }
    if "id" in request:
        print(
            json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}),
            flush=True,
        )
