"""SIGKILL at random moments. `--kills 500` is the long form."""

import contextlib
import json
import os
import random
import signal
import time

import pytest

from harness import HUTCH, processes, wait_until
from trees import lines, random_edits, tree

pytestmark = pytest.mark.timeout(3000)


class Killer:
    """Kills a command and all that it started, at a moment within the time that it usually takes."""

    def __init__(self, host, request):
        self.host, self.wanted, self.kills = host, request.config.getoption("--kills"), 0
        self.rng, self.seconds = random.Random(1), 0.01

    def rounds(self):
        while self.kills < self.wanted:
            yield random.Random(self.rng.random())

    def __call__(self, *words):
        before = set(processes())
        with contextlib.ExitStack() as self.host.cleanup:
            process = self.host.spawn([HUTCH, *words])
            time.sleep(self.rng.uniform(0, self.seconds))
            process.kill()
            for pid in set(processes()) - before if self.rng.random() < 0.5 else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            was_killed = process.wait() == -signal.SIGKILL
        wait_until(lambda: set(processes()) <= before)
        self.kills += was_killed
        self.seconds *= max(1.03, 1 + 2 / self.wanted) if was_killed else 0.8


def start_over(host, rng, small_files=0):
    host.sh("find . -mindepth 1 -delete; " + random_edits(rng, 25))
    for number in range(20):
        host.write(f"many/{number}", rng.randbytes(rng.choice([10, 100_000])))
    for number in range(small_files):
        host.write(f"many/small/{number}", rng.randbytes(100))
    return tree(host.project)


def test_a_killed_checkpoint_loses_nothing(host, request):
    kill, kill_run, kill_gc = (Killer(host, request) for _ in range(3))
    for rng in kill.rounds():
        host.hutch("gc", "--checkpoints")
        # Enough for packs, from which the collection has some to take out.
        small_files = rng.choice([0, 250])
        start_over(host, rng, small_files)
        kill_run("run", "--undo", "true")
        host.run("rm many/1", "--undo", "--undo-keep", "1ms")
        host.sh("rm -f many/small/1*")
        first = tree(host.project)
        host.run("rm -r many", "--undo", "--name", "r")
        second = start_over(host, rng, small_files)
        kill("checkpoint", "r", "killed")
        if "killed" not in [one["label"] for one in json.loads(host.hutch("checkpoints", "--json", "r").stdout)]:
            host.hutch("checkpoint", "r", "killed")
        kill_gc("gc")
        for label, expected in (("start", first), ("killed", second)):
            assert host.hutch("undo", "--force", "r", "--to", label).stderr == "" and tree(host.project) == expected


def test_a_killed_undo_loses_nothing(host, request):
    kill = Killer(host, request)
    for rng in kill.rounds():
        host.hutch("gc", "--checkpoints")
        before = start_over(host, rng)
        host.run("rm many/1*; echo x | tee many/2 > many/3; " + random_edits(rng, 20), "--undo", "--name", "r")
        host.write("later", "mine")
        after = tree(host.project)
        kill("undo", "r")
        host.hutch("undo", "r")
        assert tree(host.project) == {**before, "later": after["later"]}
        host.hutch("undo", "r", "--to", "undo-1")
        assert tree(host.project) == after


def test_a_killed_apply_loses_nothing(host, request):
    kill = Killer(host, request)
    for rng in kill.rounds():
        start_over(host, rng)
        host.write("both", lines(9))
        edits = "rm many/1*; sed -i s/8/draft/ both; " + random_edits(rng, 20)
        host.sh("rm -rf ../plain; cp -a . ../plain; cd ../plain; sed -i s/2/host/ both; " + edits)
        host.run(edits, "--draft", "--name", "d")
        host.sh("sed -i s/2/host/ both")
        replaced = host.path("both").read_bytes()
        kill("apply", "--merge", "d")
        host.hutch("apply", "--merge", "d")
        assert tree(host.project) == tree(host.home / "plain")
        assert replaced in [
            path.read_bytes() for path in host.home.glob(".local/state/hutch/v1/drafts/d/replaced/*/both")
        ]
        host.hutch("discard", "d")
