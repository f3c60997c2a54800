"""The gateway beside a direct connection to nginx, the least that a relay can do, and srt."""

import json
import os
import resource
import statistics
import subprocess

from pathlib import Path

from common import HUTCH, TOOLS, compare, descendants, memory_kb, nginx, serving, workspace

SRT = Path(os.environ["HUTCH_CLIENTS"], "@anthropic-ai/sandbox-runtime")
ALLOW = [HUTCH, "run", "--allow", "allowed.test", "--allow-address", "127.0.0.2"]
WAYS = {
    "direct": ["sh", "-c"],
    "least relay, transparent": ["env", "TUNNEL=--connect-to ::127.0.0.3:", "sh", "-c"],
    "least relay, CONNECT": ["env", "TUNNEL=-p -x 127.0.0.3:81", "sh", "-c"],
    "least relay, plain proxy": ["env", "TUNNEL=-x 127.0.0.3:80", "sh", "-c"],
    "hutch, transparent": [*ALLOW, "env", "no_proxy=*", "sh", "-c"],
    "hutch, CONNECT": [*ALLOW, "--env", "TUNNEL=-p", "sh", "-c"],
    "hutch, plain proxy": [*ALLOW, "sh", "-c"],
    "srt " + json.loads((SRT / "package.json").read_text())["version"]: ["node", str(SRT / "dist/cli.js"), "-c"],
}
HOLD = """
import socket, sys
held = [socket.create_connection(("allowed.test", 80)) for _ in range(1000)]
for peer in held:
    peer.sendall(b"GET /65536 HTTP/1.1\\r\\nHost: allowed.test\\r\\n\\r\\n")
    peer.makefile("rb").read(65536)
print(flush=True)
sys.stdin.read()
"""


def seconds(way: list[str], path: str) -> float:
    fetch = "curl -sSf $TUNNEL -o /dev/null http://allowed.test/"
    script = f"{fetch}1 && date +%s.%N && {fetch}{path} && date +%s.%N"
    began, ended = map(float, subprocess.check_output([*way, script], stdin=subprocess.DEVNULL).split())
    return ended - began


def measure(title: str, path: str, amount: float, unit: str, count: int) -> None:
    # One round of srt takes longer than one of all the others together.
    quick = {name: way for name, way in WAYS.items() if not name.startswith("srt")}
    turns = [WAYS, *[quick] * (count - 1)]
    rounds = [{name: amount / seconds(way, path) for name, way in ways.items()} for ways in turns]
    rates = {name: statistics.median(one[name] for one in rounds if name in one) for name in WAYS}
    for name in list(WAYS)[1:]:
        compare(f"{title}, {name}", rates[name], "direct", rates["direct"], unit)
        if name.startswith("hutch"):
            floor = name.replace("hutch", "least relay")
            compare(f"{title}, {name}, beside its floor", rates[name], floor, rates[floor], unit)


def many_connections() -> None:
    with subprocess.Popen([*ALLOW, "python3", "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout is not None and run.stdout.readline()
        (gateway,) = [pid for pid in descendants(run.pid) if "gateway" in Path(f"/proc/{pid}/comm").read_text()]
        print(f"the gateway with 1,000 open connections: {memory_kb(gateway, 'VmRSS') / 1000:.1f} MB resident")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    relay = str(TOOLS / "least-relay")
    with (
        workspace(),
        nginx(1, 100, 65536, 10**9),
        serving([relay], ("127.0.0.3", 80)),
        serving([relay, "connect"], ("127.0.0.3", 81)),
    ):
        settings = {
            "network": {"allowedDomains": ["allowed.test", "127.0.0.2"], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
        }
        (Path.home() / ".srt-settings.json").write_text(json.dumps(settings))
        measure("bulk", str(10**9), 1000, "MB/s", 3)
        measure("keep-alive requests", "100?[1-2000]", 2000, "a second", 5)
        measure("new connections", "100?[1-500] -H 'Connection: close'", 500, "a second", 11)
        many_connections()
