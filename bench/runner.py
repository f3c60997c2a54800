"""The runner: provisioning beside a plain launch, many agents, and durable events."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from common import HUTCH, compare, medians, finish, memory_kb, milliseconds, start, workspace

PUBLISHER = r"""
import socket
peer = socket.socket(socket.AF_UNIX)
peer.connect("/run/hutch/agent.sock")
body = b'{"type": "step", "data": {"text": "%s"}}' % (b"x" * 200)
while True:
    peer.sendall(b"POST /v1/events HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    peer.recv(4096)
"""


class Client:
    def __init__(self) -> None:
        self.connection = http.client.HTTPConnection("hutch")
        self.connection.sock = socket.socket(socket.AF_UNIX)
        self.connection.sock.connect(os.environ["XDG_RUNTIME_DIR"] + "/hutch/runner/api.sock")

    def call(self, method: str, path: str, body: object = None) -> Any:
        self.connection.request(method, path, json.dumps(body).encode() if body else None)
        response = self.connection.getresponse()
        reply = json.load(response)
        assert response.status < 300, reply
        return reply

    def launch(self, agent: str, *command: str) -> None:
        self.call("POST", "/v1/agents", {"id": agent})
        self.call("POST", f"/v1/agents/{agent}/start", {"command": command})

    def remove_all(self) -> None:
        for agent in self.call("GET", "/v1/agents")["agents"]:
            self.call("DELETE", f"/v1/agents/{agent['id']}")


def provisioning(client: Client) -> None:
    samples = []
    for _ in range(100):
        ours = milliseconds(lambda: client.launch("a", "true"))
        client.remove_all()
        time.sleep(0.02)
        samples.append((ours, milliseconds(lambda: finish(start([HUTCH, "run", "true"])))))
        time.sleep(0.02)
    ours, plain = medians(samples)
    compare("provision and start", ours, "a plain run", plain)


def durable_events(client: Client, pid: int) -> None:
    for number in range(50):
        client.launch(str(number), "python3", "-c", PUBLISHER)
    time.sleep(5)
    first, memory, began = client.call("GET", "/v1/health")["last_seq"], memory_kb(pid, "VmRSS"), time.monotonic()
    time.sleep(10)
    count = client.call("GET", "/v1/health")["last_seq"] - first
    rate = count / (time.monotonic() - began)
    print(
        f"50 agents: {rate:.0f} durable events a second; resident {memory} to {memory_kb(pid, 'VmRSS')} kB over {count}"
    )
    client.remove_all()


def many_agents(client: Client, pid: int) -> None:
    for number in range(500):
        client.launch(str(number), "sleep", "1000")
    running = [agent["state"] for agent in client.call("GET", "/v1/agents")["agents"]].count("running")
    print(f"{running} running agents: the runner has {memory_kb(pid, 'VmRSS') / 1000:.0f} MB resident")


@contextlib.contextmanager
def serve(*flags: str) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen([HUTCH, "serve", *flags], stderr=subprocess.PIPE) as runner:
        try:
            assert runner.stderr is not None and any(b"serving" in line for line in runner.stderr)
            yield runner
        finally:
            runner.terminate()


def adoption() -> None:
    with serve("--keep-agents", "1m") as runner:
        many_agents(Client(), runner.pid)
        runner.kill()
    began = time.monotonic()
    with serve("--keep-agents", "1m"):
        client = Client()
        running = len(client.call("GET", "/v1/agents?state=running")["agents"])
        print(f"after a crash, a new runner serves {running} running agents in {time.monotonic() - began:.2f} s")
        client.remove_all()


if __name__ == "__main__":
    with workspace():
        with serve("--retain-events", "100000") as first:
            provisioning(Client())
            durable_events(Client(), first.pid)
        adoption()
