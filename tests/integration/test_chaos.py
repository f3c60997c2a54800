"""A fleet under faults: three runners and a fourth that is misconfigured, on a cluster of three brokers."""

import collections
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import free_port, wait_until
from runners import Broker, Runner, fill_up, small_disk

# It keeps a list of the events that the runner has acknowledged to it.
JOB = """echo begun; for n in 1 2 3; do
  word=$(cat /proc/sys/kernel/random/uuid)
  answer=$(curl -sf -m 5 --unix-socket /run/hutch/agent.sock x/v1/events \\
    -d "{\\"type\\": \\"note\\", \\"data\\": \\"$word\\"}") &&
    echo "$word $answer" >> acknowledged
  sleep 0.05
done; true"""


def cluster(host):
    ports = [free_port() for _ in range(3)]
    routes = ",".join(f"nats://127.0.0.1:{port}" for port in ports)
    flags = ["--cluster_name", "c", "--routes", routes]
    return [
        Broker(host, "-n", f"n{port}", "--cluster", f"nats://127.0.0.1:{port}", *flags, name=f"n{port}", patience=5)
        for port in ports
    ]


def eventually(action):
    """A cluster that is choosing a leader gives errors, or no answer."""

    deadline = time.monotonic() + 120
    while True:
        try:
            return action()
        except (OSError, KeyError, StopIteration, AssertionError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@pytest.mark.timeout(3600)
def test_every_job_finishes_and_every_event_arrives_once(host, request):
    count, chance = request.config.getoption("--jobs"), random.Random(request.config.getoption("--seed"))
    brokers = cluster(host)
    url = ",".join(broker.url for broker in brokers)
    host.path("shop").mkdir()
    host.path("other").mkdir()
    prefix, disk = small_disk(host, "c-state", "32m")
    flags = ["--nats", url, "--job-lease", "4s", "--capacity", "2", "--drain", "100ms", "--job-attempts", "5"]
    eventually(lambda: host.hutch("jobs", "--nats", url))
    runners = [Runner(host, *flags, name="a"), Runner(host, *flags, "--keep-agents", "1m", name="b")]
    runners.append(Runner(host, *flags, name="c", prefix=prefix))
    Runner(host, *flags, "--projects", host.path("other"), name="misconfigured")
    for stream in ("HUTCH_JOBS", "HUTCH_EVENTS", "KV_hutch-jobs"):
        assert eventually(lambda: brokers[0].ask(f"$JS.API.STREAM.INFO.{stream}")["config"])["num_replicas"] == 3
    wait_until(lambda: eventually(lambda: brokers[0].count("KV_hutch-runners")) == 4)

    ids, faults = [], collections.Counter()

    def submit_all():
        for _ in range(count):
            ids.append(host.hutch("submit", "--nats", url, "--detach", "-C", "shop", "sh", "-c", JOB).stdout.strip())

    def results():
        jobs = json.loads(eventually(lambda: host.hutch("jobs", "--nats", url, "--json")).stdout)
        return {job["id"]: job for job in jobs if job["state"] == "finished"}

    submitter = host.cleanup.enter_context(ThreadPoolExecutor(1)).submit(submit_all)
    waiting, deadline = [], time.monotonic() + 400 + 2 * count
    while (done := len(results())) < count * 0.9 or len(faults) < 3:
        if submitter.done():
            submitter.result()
        assert time.monotonic() < deadline, f"{done} of {len(ids)} jobs have finished, after {dict(faults)}"
        waiting = waiting or chance.sample(["runner", "runner", "runner", "broker", "disk"], 5)
        faults[fault := waiting.pop()] += 1
        if fault == "disk":
            fill_up(disk)
            time.sleep(1.5)
            (disk / "filler").unlink()
        else:
            victim = chance.choice(runners if fault == "runner" else brokers)
            victim.crash()
            time.sleep(chance.uniform(0, 1))
            victim.start()
        time.sleep(chance.uniform(0.5, 1.5) + (6 if fault == "broker" else 0))
    submitter.result()
    finished = wait_until(lambda: len(now := results()) >= count and now, 240)
    assert {job: finished[job]["error"] or finished[job]["exit_code"] for job in ids} == dict.fromkeys(ids, 0)
    assert len(ids) == len(finished) == count

    lines = host.path("shop/acknowledged").read_text().splitlines()
    acknowledged = {(line[:36], json.loads(line[36:])["seq"]) for line in lines}
    events = []

    def missing():
        """A runner that died under a job sends its events late, maybe after another has finished that job."""
        events[:] = eventually(brokers[0].events)
        return acknowledged - {(event["data"], event["seq"]) for event in events if event["type"] == "note"}

    wait_until(lambda: not missing())
    by_runner = collections.defaultdict(list)
    for event in events:
        by_runner[event["runner"]].append(event["seq"])
    # No runner here reaches a limit of its store, so no marker is needed: nothing may be missing.
    assert len(by_runner) == 4 and all(numbers == list(range(1, len(numbers) + 1)) for numbers in by_runner.values())
    notes = collections.Counter((event["data"], event["seq"]) for event in events if event["type"] == "note")
    assert len(lines) > count and all(notes[note] == 1 for note in acknowledged)
    # Output that a full disk dropped has its marker.
    heard = {event["agent"] for event in events if event["type"] in ("hutch.output", "hutch.gap")}
    assert {
        event["agent"] for event in events if event["type"] == "hutch.exited" and event["data"]["exit_code"] == 0
    } <= heard
    print(f"{count} jobs, {len(events)} events, faults: {dict(faults)}")
