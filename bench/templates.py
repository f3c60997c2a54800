"""Templates and snapshots on a 300 MB image: their disk, and a create beside a plain launch."""

import os
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import HUTCH, compare, finish, medians, milliseconds, start, workspace
from e2b import Client, runner
from images import base_layers, write_archive


def state_bytes() -> int:
    """Some of the files are other users'."""
    state = Path.home() / ".local/state/hutch"
    return int(subprocess.check_output(["podman", "unshare", "du", "-sB1", state]).split()[0])


def build(client: Client, name: str, command: str) -> None:
    made = client.call("POST", "/v3/templates", {"name": name})
    path = f"/templates/{made['templateID']}/builds/{made['buildID']}"
    client.call("POST", f"/v2{path}", {"fromTemplate": "image", "steps": [{"type": "RUN", "args": [command, "root"]}]})
    while (answer := client.call("GET", f"{path}/status"))["status"] != "ready":
        assert answer["status"] != "error", answer
        time.sleep(0.01)


def many_templates(client: Client) -> None:
    base, began = state_bytes(), time.monotonic()
    for number in range(100):
        build(client, f"task{number}", f"mkdir /testbed; head -c 100000 /dev/urandom > /testbed/{number}")
    print(
        f"100 templates on a base of {base / 1e6:.0f} MB: {state_bytes() / base:.2f} times its disk, "
        f"built in {time.monotonic() - began:.1f} s"
    )


def creates(client: Client, title: str, template: str) -> None:
    rounds = []
    for _ in range(40):
        time.sleep(0.02)
        ours = milliseconds(lambda: client.run(client.create(template), "true"))
        client.kill_all()
        time.sleep(0.02)
        rounds.append([ours, milliseconds(lambda: finish(start([HUTCH, "run", "true"])))])
    ours, plain = medians(rounds)
    compare(f"create from {title}, and a first command", ours, "a plain run", plain)
    before = state_bytes()
    for _ in range(20):
        client.run(client.create(template), "true")
    print(f"create from {title}: {(state_bytes() - before) / 20_000:.0f} kB of disk")
    client.kill_all()


def burst(client: Client, count: int) -> None:
    barrier = threading.Barrier(count)

    def create(_: int) -> float:
        own = Client()
        own.connection.connect()
        barrier.wait()
        return milliseconds(lambda: own.create("task0"))

    times: list[float] = []
    with ThreadPoolExecutor(count) as pool:
        for _ in range(4):
            times += pool.map(create, range(count))
            client.kill_all()
            time.sleep(1)
    percentiles = statistics.quantiles(times, n=100)
    print(f"{count} creates at once: p50 {percentiles[49]:.0f} ms, p99 {percentiles[98]:.0f} ms")


def large_snapshot(client: Client) -> str:
    sandbox = client.create("task0")
    client.run(sandbox, "sh", "-ec", "for n in $(seq 100); do head -c 10000000 /dev/urandom > ~/$n; done")
    began = time.monotonic()
    taken = client.call("POST", f"/sandboxes/{sandbox['E2b-Sandbox-Id']}/snapshots", {})
    print(f"a snapshot of 1 GB in 100 files: taken in {time.monotonic() - began:.1f} s")
    client.kill_all()
    os.sync()
    return str(taken["snapshotID"])


with workspace():
    archive, profile = Path.home() / "base.tar", Path.home() / "image.toml"
    write_archive(archive, base_layers())
    profile.write_text(f'image.source = "docker-archive:{archive}"\nprocess.root = true\n')
    subprocess.run([HUTCH, "images", "pull", f"docker-archive:{archive}"], check=True, capture_output=True)
    try:
        with runner("--template", f"image={profile}"):
            api = Client()
            many_templates(api)
            creates(api, "a template", "task0")
            burst(api, 50)
            creates(api, "a 1 GB snapshot", large_snapshot(api))
    finally:
        subprocess.run(["podman", "unshare", "rm", "-rf", Path.home() / ".local/state/hutch"], check=True)
