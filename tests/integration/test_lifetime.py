import os
import random
import signal
import subprocess
import time

import pytest

from harness import HUTCH, children, processes, wait_until


def test_sigterm_reaches_the_command_and_the_status_tells_the_truth(host):
    process = host.start("trap 'echo trapped; exit 3' TERM; echo armed; sleep 1000 & wait")
    assert process.stdout.readline() == "armed\n"
    process.terminate()
    assert (process.wait(), process.stdout.read()) == (3, "trapped\n")
    process = host.start("exec sleep 1000")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130


def test_a_daemon_that_holds_stdout_ends_with_the_run_and_is_counted(host):
    report, result = host.report("setsid sleep 1000 & echo done")
    assert (result.stdout, result.stderr) == ("done\n", "")
    assert report["teardown"] == {"verified": True, "killed": 1, "survivors": []}
    assert not list(host.runtime.iterdir())


def test_orphans_are_reaped(host):
    script = "for pid in $(true & echo $!) $(true & echo $!); do while test -e /proc/$pid; do sleep .02; done; done"
    assert host.out(f"{script}; echo gone", "--timeout", "90s") == "gone"


@pytest.mark.parametrize("script", ["sleep 1000", "trap '' TERM; sleep 1000", "kill -STOP $$"])
def test_timeout(host, script):
    report, result = host.report(script, "--timeout", "0.3s", check=124)
    assert report["timed_out"] and report["limit"] == "timeout" and report["teardown"]["verified"]
    assert "--timeout" in result.stderr


def test_a_real_straggler_fails_the_check_and_a_bystander_is_left_alone(host):
    name = "str\x1b[31maggler"
    host.sh(f"cp /bin/sleep '{name}'")
    bystander = host.spawn([f"./{name}", "1000"])
    process = host.start("read x", "--report", host.root / "report.json")
    command = children(children(process.pid)[0])[0]
    # A process that was entered from outside, and whose parent never reaps it, holds up pid 1.
    entered = host.spawn(
        ["nsenter", "--target", command, "--user", "--pid", "--preserve-credentials", f"./{name}", "1000"]
    )
    straggler = wait_until(lambda: children(entered.pid))[0]
    wait_until(lambda: "nsenter" not in processes().get(straggler, "nsenter"))
    entered.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, entered.pid, os.WSTOPPED)
    _, errors = process.communicate("\n")
    teardown = host.last_report()["teardown"]
    assert not teardown["verified"] and [survivor["pid"] for survivor in teardown["survivors"]] == [straggler]
    assert f"process {straggler} survived" in errors and "str\\x1b[31maggler" in errors and "\x1b" not in errors
    assert bystander.poll() is None


def test_500_launches_killed_at_random_moments_leave_nothing(host):
    before = set(processes())
    command = [HUTCH, "run", "--", "sh", "-c", "echo ran; setsid sleep 1000 & exec sleep 1000"]
    chance, outcomes, span = random.Random(1), set(), 0.01
    for _ in range(500):
        with subprocess.Popen(
            command, cwd=host.project, env=host.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as run:
            time.sleep(chance.uniform(0, span))
            run.kill()
            outcomes.add(printed := run.stdout.read())  # Ends only when every holder of the pipe is gone.
        span *= 0.95 if printed else 1.05  # It settles at twice a launch, however busy the machine is.
    assert outcomes == {b"", b"ran\n"}, "the kills did not cover the whole launch"
    wait_until(lambda: set(processes()) <= before)
    host.hutch("gc")
    assert not list(host.runtime.iterdir())


@pytest.mark.parametrize("call", ["clone", "sched_setaffinity", "sendmsg", "recvmsg", "write"])
def test_the_command_never_starts_once_the_supervisor_has_died(host, call):
    # Only the supervisor is traced, and it dies on entering the call, always before its go-ahead.
    trace = ["strace", "-o", os.devnull, "-e", f"trace={call}"]
    before = set(processes())
    host.call([*trace, "-e", f"inject={call}:signal=KILL", HUTCH, "run", "touch", "ran"], check=-signal.SIGKILL)
    wait_until(lambda: set(processes()) <= before)
    assert not host.path("ran").exists()
    host.call([*trace, HUTCH, "run", "touch", "ran"])
    assert host.path("ran").exists()


def test_a_stopped_init_still_dies_with_the_supervisor(host):
    process = host.start("exec sleep 1000")
    init = children(process.pid)[0]
    os.kill(init, signal.SIGSTOP)
    process.kill()
    wait_until(lambda: init not in processes())
