"""The user's MCP servers, and ways to call them from inside."""

import json
import shlex

from harness import CLIENTS, SOURCE

CLAUDE = ("-p", "claude")
SECRET = "fake-5ecret-0f-the-server-9f8e7d6c"
STAND_IN = "hutch-relay-placeholder"
CLIENT = SOURCE / "tests/tools/mcp_client.mjs"


def define(host, **servers):
    host.write("~/.claude.json", json.dumps({"mcpServers": servers}))


def probe(host, **more):
    """The definition of a server whose tools run a line of the shell."""
    program = host.write("~/tools/probe/server.py", (SOURCE / "tests/tools/mcp_probe.py").read_text(), 0o755)
    return {"command": str(program), **more}


def request(line, tool="peek"):
    parameters = {"name": tool, "arguments": {"line": line}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters})


def sending(message, server="probe"):
    """A line for the shell inside that starts the server as the agent would, and gives it one message."""
    return f"printf '%s\\n' {shlex.quote(message)} | hutch __mcp {server}"


def text_in(output):
    answer = json.loads(next(line for line in output.splitlines() if line.startswith('{"jsonrpc"')))
    return answer["result"]["content"][0]["text"].strip()


def in_server(where, line, *flags, server="probe"):
    """What the line prints in the server's sandbox, during a new run or a live one."""
    script = sending(request(line), server) + " 2>/dev/null"
    return text_in(where.out(script) if hasattr(where, "grant") else where.out(script, *CLAUDE, *flags))


def use(host, server, *calls, flags=(), **options):
    """The tools of a server and its answers to (tool, arguments), through the official client."""
    words = [word for tool, arguments in calls for word in (tool, json.dumps(arguments))]
    grants = ("--ro", CLIENTS, "--ro", CLIENT, *flags)
    return host.hutch("run", *CLAUDE, *grants, "node", CLIENT, CLIENTS, server, *words, **options)
