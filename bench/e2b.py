"""E2B's protocol at the HTTP API, beside a plain launch and beside cp."""

import contextlib
import http.client
import json
import os
import struct
import subprocess
import time
from pathlib import Path
from typing import Any, BinaryIO

from common import HUTCH, compare, descendants, finish, medians, memory_kb, milliseconds, serving, start, workspace

TOKEN = "made-up-token-of-a-benchmark"
ADDRESS = ("127.0.0.1", 8000)
GIGABYTE = 10**9
Headers = dict[str, str]


class Client:
    def __init__(self) -> None:
        self.connection = http.client.HTTPConnection(*ADDRESS, blocksize=1 << 20)

    def send(self, method: str, path: str, body: bytes | BinaryIO | None, headers: Headers) -> http.client.HTTPResponse:
        self.connection.request(method, path, body, headers)
        response = self.connection.getresponse()
        assert response.status < 300, response.read()
        return response

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return json.loads(self.send(method, path, data, {"X-API-Key": TOKEN}).read() or "null")

    def create(self, template: str = "base") -> Headers:
        made = self.call("POST", "/sandboxes", {"templateID": template})
        return {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}

    def run(self, sandbox: Headers, *command: str) -> None:
        message = json.dumps({"process": {"cmd": command[0], "args": command[1:]}, "stdin": False}).encode()
        headers = {**sandbox, "Content-Type": "application/connect+json"}
        stream = self.send("POST", "/process.Process/Start", struct.pack(">BI", 0, len(message)) + message, headers)
        assert b"exit status 0" in stream.read()

    def kill_all(self) -> None:
        for sandbox in self.call("GET", "/sandboxes"):
            self.call("DELETE", f"/sandboxes/{sandbox['sandboxID']}")


def one_round(client: Client) -> list[float]:
    sandbox: Headers = {}

    def create_and_run() -> None:
        sandbox.update(client.create())
        client.run(sandbox, "true")

    steps = [
        create_and_run,
        lambda: client.run(sandbox, "true"),
        lambda: client.call("POST", f"/sandboxes/{sandbox['E2b-Sandbox-Id']}/snapshots", {}),
        lambda: client.call("POST", f"/sandboxes/{sandbox['E2b-Sandbox-Id']}/fork", {}),
        client.kill_all,
        lambda: finish(start([HUTCH, "run", "true"])),
    ]
    times = []
    for step in steps:
        time.sleep(0.02)
        times.append(milliseconds(step))
    return times


def latencies(client: Client) -> None:
    *ours, _, plain = medians([one_round(client) for _ in range(40)])
    for title, taken in zip(("create and a first command", "a further command", "a snapshot", "a fork"), ours):
        compare(title, taken, "a plain run", plain)


def runner_kb(field: str) -> int:
    (pid,) = [pid for pid in descendants(os.getpid()) if Path(f"/proc/{pid}/comm").read_text() == "hutch-runner\n"]
    return memory_kb(pid, field)


def transfers(client: Client) -> None:
    sandbox = client.create()
    subprocess.run(f"head -c {GIGABYTE} /dev/zero > big", shell=True, check=True)

    def upload() -> None:
        headers = {**sandbox, "Content-Type": "application/octet-stream", "Content-Length": str(GIGABYTE)}
        with open("big", "rb") as file:
            client.send("POST", "/files?path=big", file, headers).read()

    def download(name: str) -> None:
        response, buffer = client.send("GET", "/files?path=big", None, sandbox), memoryview(bytearray(1 << 20))
        with open(name, "wb", buffering=0) as file:
            sizes = iter(lambda: response.readinto(buffer), 0)
            assert sum(file.write(buffer[:size]) for size in sizes) == GIGABYTE

    rounds = []
    for _ in range(3):
        copied = milliseconds(
            lambda: subprocess.run(["cp", "--reflink=never", "--sparse=never", "big", "copy"], check=True)
        )
        os.unlink("copy")
        steps = (upload, lambda: download(os.devnull), lambda: download("copy"))
        rounds.append([copied, *map(milliseconds, steps)])
        os.unlink("copy")
        client.run(sandbox, "rm", "big")
    copied, *ours = medians(rounds)
    for title, taken in zip(("1 GB in", "1 GB out", "1 GB out, which the client stores"), ours):
        compare(title, taken, "cp", copied)
    print(f"the runner's peak after those: {runner_kb('VmHWM') / 1000:.0f} MB resident")
    client.kill_all()


def many_sandboxes(client: Client) -> None:
    began = time.monotonic()
    for sandbox in [client.create() for _ in range(1000)]:
        client.run(sandbox, "true")
    print(f"1,000 live sandboxes: {time.monotonic() - began:.1f} s to make and use; {runner_kb('VmRSS') / 1000:.0f} MB")


def runner(*flags: str) -> contextlib.AbstractContextManager[None]:
    token = Path.home() / "token"
    token.touch(0o600)
    token.write_text(TOKEN)
    listen = ["--listen", "%s:%d" % ADDRESS, "--token-file", str(token)]
    return serving([HUTCH, "serve", *listen, "--e2b", *flags], ADDRESS)


if __name__ == "__main__":
    with workspace(), runner():
        for case in (latencies, transfers, many_sandboxes):
            case(Client())
