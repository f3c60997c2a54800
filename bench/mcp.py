"""What hutch adds to a call of an MCP server, and what servers that are not used add to a launch."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from agent import move_in
from common import HUTCH, SOURCE, compare, race, serving, workspace

SERVER = SOURCE / "tests/tools/mcp_server.py"
CALLS = 2000
CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "tide_table"}})

# Both print the median milliseconds of a call.
BY_STDIO = f"""
import statistics, subprocess, sys, time
server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
times = []
for _ in range({CALLS}):
    began = time.perf_counter()
    print({CALL!r}, file=server.stdin, flush=True)
    assert "result" in server.stdout.readline()
    times.append(time.perf_counter() - began)
print(statistics.median(times) * 1000)
"""
BY_HTTP = f"""
import http.client, statistics, sys, time
server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
times = []
for _ in range({CALLS}):
    began = time.perf_counter()
    server.request("POST", "/far", {CALL!r}.encode())
    assert b"result" in server.getresponse().read()
    times.append(time.perf_counter() - began)
print(statistics.median(times) * 1000)
"""
WEB_SERVER = """
import socket
for client, _ in iter(socket.create_server(("127.0.0.1", 8123)).accept, None):
    body = b'{"jsonrpc":"2.0","id":1,"result":{}}'
    while piece := client.recv(65536):
        if not piece.endswith(b"}"):
            continue
        client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(body), body))
"""


def define(servers: dict[str, object]) -> None:
    (Path.home() / ".claude.json").write_text(json.dumps({"mcpServers": servers}))


def compare_calls(title: str, code: str, inside: list[str], direct: list[str]) -> None:
    python = [sys.executable, "-c", code]
    commands = [HUTCH, "run", "-q", "-p", "claude", "-p", "few", *python, *inside], [*python, *direct]
    rounds = [[float(subprocess.check_output(command)) for command in commands] for _ in range(5)]
    ours, theirs = (statistics.median(column) for column in zip(*rounds))
    compare(title, ours, "direct", theirs)


if __name__ == "__main__":
    with workspace():
        home = Path.home()
        move_in(home)
        (home / ".config/hutch/profiles").mkdir(parents=True)
        (home / ".config/hutch/profiles/few.toml").write_text('mcp.near.tools = ["tide_*"]\nmcp.far.tools = ["tide_*"]')
        near = {"command": str(SERVER), "env": {"API_TOKEN": "fake-secret-of-the-server"}}
        define({"near": near, "far": {"type": "http", "url": "http://127.0.0.1:8123/far"}})
        compare_calls("a call of a stdio server", BY_STDIO, ["hutch", "__mcp", "near"], [str(SERVER)])
        with serving([sys.executable, "-c", WEB_SERVER], ("127.0.0.1", 8123)):
            compare_calls("a call of a remote server", BY_HTTP, ["61076"], ["8123"])

        # Two homes' worth of settings, each with a project of its own.
        commands = {}
        for count in (0, 10):
            folder = home / f"settings{count}"
            folder.mkdir()
            (folder / ".claude.json").write_text(json.dumps({"mcpServers": {f"s{i}": near for i in range(count)}}))
            subprocess.run(["git", "init", "-q", home / f"project{count}"], check=True)
            commands[str(count)] = [
                "env",
                f"CLAUDE_CONFIG_DIR={folder}",
                HUTCH,
                "-C",
                f"{home}/project{count}",
                "claude",
            ]
        times = race(commands, 200)
        compare("hutch claude with ten servers", times["10"], "with none", times["0"])
