"""Writes what one release stores and prints, for test_compatibility.py to open with every later one.

usage: scripts/isolated env HUTCH_PREFIX=THAT_INSTALL PYTHONPATH=tests python3 THIS_FILE > RELEASE.tar.gz
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import Host, with_mounts
from runners import Runner

# Stored state names its project, so every release must find it at one path.
ROOT = Path("/mnt/fixture")

PROFILE = """description = "Every key"
base = true
include = ["governed"]
forbid = ["containers"]
[files]
project = "rw"
view = "system"
ro = ["~/data", "${UNSET}/x"]
rw = ["~/out"]
state = ["~/.cache/tool"]
hide = ["*.pem"]
protect = ["Makefile"]
unhide = [".env.test"]
unprotect = [".idea"]
sockets = ["~/absent.sock"]
devices = ["/dev/absent"]
generate = { "~/.toolrc" = "url=${MODEL_URL}" }
[git]
protect = true
[env]
pass = ["LANG"]
set = { MODE = "test" }
[network]
allow = ["a.example"]
deny = ["b.example"]
allow_addresses = ["10.0.0.0/8"]
host_ports = [5432]
publish = ["18080:8080"]
host = false
log = "~/net.log"
[limits]
timeout = "10m"
memory = "1G"
pids = 500
cpus = 1
tmp_size = "64M"
[process]
nested = false
containers = false
[relay.model]
upstream = "https://api.example"
routes = ["POST /v1/*"]
header = "Authorization: Bearer {secret}"
secret = { env = "MODEL_KEY" }
url_env = "MODEL_URL"
key_env = "MODEL_KEY"
optional = true
"""


def write(host):
    for name in ("Makefile", "a.pem", "changed", "deleted", "~/data/file", "~/out/file"):
        host.write(name, "old\n")
    host.profile("every-key", PROFILE)
    host.env.update(MODEL_KEY="fake", GEMINI_API_KEY="fake", OPENAI_API_KEY="fake")
    for line in host.hutch("profiles").stdout.splitlines()[1:]:
        host.write(f"~/built-in/{line.split()[0]}.toml", host.hutch("profiles", line.split()[0]).stdout)
    commands = [
        line.split()[0] for line in host.hutch("--help").stdout.splitlines() if line[:2] == "  " and line[2] != " "
    ]
    host.write("~/help.json", json.dumps({name: host.hutch(name, "--help").stdout for name in commands}))
    host.write("~/plan.json", json.dumps(host.plan("-p", "every-key")))
    host.run(
        "echo kept > ~/.cache/tool/file; getent ahostsv4 c.example || true",
        "-p",
        "every-key",
        "--report",
        "~/report.json",
    )
    for agent in ("claude", "codex", "gemini"):
        host.run(f"echo kept > ~/.{agent}/history", "-p", agent)
    host.run("""echo '{"theme": "light"}' > ~/.claude/settings.json""", "-p", "claude")
    host.run("echo new > added; echo new > changed; rm deleted", "--draft", "--name", "d")
    runner = Runner(host)
    runner.provision("a")
    runner.publish("a", {"n": 1})
    runner.call("POST", "/v1/agents/a/messages", {"to": "a"}, 201, key="once")
    host.write("~/events.json", json.dumps(runner.events()))
    runner.crash()


if __name__ == "__main__":
    if not os.path.ismount("/mnt"):
        sys.exit(subprocess.call([*with_mounts("mount -t tmpfs fixture /mnt"), sys.executable, __file__]))
    machine = Host(ROOT)
    write(machine)
    machine.close()
    subprocess.run(["tar", "czC", ROOT, "--owner=0", "--group=0", "--exclude=work", "home", "r-state"], check=True)
