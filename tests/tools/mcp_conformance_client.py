#!/usr/bin/python3
"""What MCP's conformance suite runs as its client: the official one inside hutch, with logins made outside."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

modules, url = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
server = {"type": "http", "url": url}
if "client_id" in context:
    server["oauth"] = {"clientId": context["client_id"], "clientSecret": context.get("client_secret", "")}
with tempfile.TemporaryDirectory() as folder:
    home = Path(folder)
    (home / "project").mkdir()
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"it": server}}))
    browser = home / "browser"
    browser.write_text('#!/bin/sh\nexec curl -sL "$1"\n')
    browser.chmod(0o755)
    options = {"cwd": home / "project", "env": {**os.environ, "HOME": folder, "BROWSER": str(browser)}}
    client = Path(__file__).with_name("mcp_client.mjs")
    run = [
        "hutch",
        "run",
        "-p",
        "claude",
        "--ro",
        modules,
        "--ro",
        client,
        "node",
        client,
        modules,
        "it",
        "",
        '{"a":1,"b":2}',
    ]
    # As a person does: log in when hutch says so, but not for ever.
    for _ in range(3):
        done = subprocess.run(run, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)
        print(done.stderr, file=sys.stderr)
        if done.returncode == 0 or "hutch login --mcp it" not in done.stderr:
            break
        if subprocess.run(["hutch", "login", "--mcp", "it", "claude"], **options).returncode != 0:
            break
sys.exit(done.returncode)
