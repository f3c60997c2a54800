"""--keep-agents."""

import json
import os
import random
import signal
import socket
import time

import pytest

from harness import processes, wait_until
from runners import Runner


@pytest.fixture
def named():
    """Finds this test's processes. An earlier test's keeper may still be waiting."""
    earlier = processes()
    return lambda words: [pid for pid, line in processes().items() if words in line and pid not in earlier]


def test_no_output_or_status_is_lost_or_repeated_through_crashes(host, named):
    runner, chance = Runner(host, "--keep-agents", "1h"), random.Random(1)
    for agent in "ab":
        runner.provision(agent)
    runner.run("a", "i=0; until [ -e stop ]; do echo é$i; i=$((i + 1)); done; echo $i > count; exit 7")
    runner.run("b", "until [ -e stop ]; do sleep 0.02; done; echo unheard; touch done; kill -9 $$")
    for end in [runner.crash] * 8 + [lambda: runner.shut_down(runner.process)]:
        time.sleep(chance.uniform(0, 0.08))
        end()
        runner.start()
    runner.crash()
    host.write("stop")
    wait_until(host.path("done").exists)
    runner.start()
    wait_until(lambda: len(runner.events("hutch.exited")) == 2)
    assert runner.output("a") == "".join(f"é{i}\n" for i in range(int(host.path("count").read_text())))
    assert runner.output("b") == "unheard\n" and not runner.events("hutch.lost")
    runner.crash()
    runner.start()
    assert [runner.status(agent)["exit_code"] for agent in "ab"] == [7, 137] and len(runner.events("hutch.exited")) == 2
    assert runner.exec("a", """curl -s --unix-socket /run/hutch/agent.sock x/v1/events -d '{"type": "note"}'""")[
        "stdout"
    ]
    runner.call("GET", "/v1/agents/a/requests")
    reports = [runner.call("DELETE", f"/v1/agents/{agent}")["report"] for agent in "ab"]
    assert [(report["teardown"]["verified"], report["signal"]) for report in reports] == [(True, None), (True, 9)]
    runner.shut_down(runner.process)
    wait_until(lambda: not named("hutch-runner keep"))


def test_sandboxes_end_with_a_verified_teardown_if_no_runner_returns(repo, named):
    runner = Runner(repo, "--keep-agents", "1s")
    runner.provision("a", policy={"files": {"project": "draft"}})
    runner.run("a", "echo two > file; setsid sleep 4322 & sleep 4322")
    wait_until(lambda: len(named("sleep 4322")) >= 2)
    before = time.monotonic()
    runner.crash()
    wait_until(lambda: not named("sleep 4322"))
    assert time.monotonic() - before >= 1
    wait_until(lambda: not named("__embed") and not named("hutch-runner keep"))
    runner.start()
    assert runner.events("hutch.ended")[0]["data"]["report"]["teardown"]["verified"]
    assert runner.status("a")["state"] == "ended" and "+two" in runner.call("GET", "/v1/agents/a/diff")


def test_a_runner_that_cannot_adopt_says_so_and_loses_no_file(repo, named):
    runner = Runner(repo)
    runner.provision("a", policy={"files": {"project": "draft"}})
    runner.exec("a", "echo two > file")
    runner.crash()
    wait_until(lambda: not named("__embed"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        keeper.bind(str(runner.runtime / "keeper.sock"))
        keeper.listen()
        refused = repo.spawn(runner.process.args[len(repo.prefix):])
        with keeper.accept()[0] as connection:
            connection.send(b"\x05\x2b")
            assert "another release" in (said := refused.communicate()[1]) and "their files stay" in said
    runner.start()
    assert "+two" in runner.call("GET", "/v1/agents/a/diff")


def test_a_sandbox_that_times_out_meanwhile_is_reported_whole(host, named):
    runner = Runner(host, "--keep-agents", "1h")
    # Nothing can bring the limit forward, and the command must have started by then.
    runner.provision("a", policy={"limits": {"timeout": "8s"}})
    runner.run("a", "trap 'echo last; exit 3' TERM; sleep 1000 & wait")
    runner.crash()
    wait_until(lambda: not named("__embed"))
    runner.start()
    assert wait_until(lambda: runner.events("hutch.ended"))[0]["data"]["report"]["timed_out"]
    assert (runner.output("a"), runner.status("a")["exit_code"]) == ("last\n", 124)
    runner.call("DELETE", "/v1/agents/a")


def test_a_keeper_that_dies_is_replaced_and_a_runner_without_the_flag_ends_what_it_finds(host, named):
    runner = Runner(host, "--keep-agents", "1h")
    runner.provision("a")
    runner.run("a", "sleep 4323")
    (keeper,) = named("hutch-runner keep")
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: set(named("hutch-runner keep")) - {keeper})
    runner.provision("b")
    runner.crash()
    runner.flags = ()
    runner.start()
    assert runner.status("a")["state"] == "running" and len(json.loads(host.hutch("ps", "--json").stdout)) == 2
    runner.crash()
    wait_until(lambda: not named("sleep 4323") and not named("hutch-runner keep"))
