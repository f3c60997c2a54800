"""Fails each system call of a launch in turn."""

import itertools
import os
import socket

import pytest

from harness import HUTCH, processes, wait_until

OBSERVER = """
    grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp|Cpus_allowed:)' /proc/self/status; cut -d' ' -f4-6 /proc/self/mountinfo
    for n in cgroup ipc mnt net pid user uts; do [ $(readlink /proc/self/ns/$n) = $(cat ns-$n) ] && echo shared $n; done
    ls /proc/self/fd; env; ulimit -d; pwd; cut -d' ' -f6 /proc/$$/stat; cat /proc/1/environ /proc/1/cmdline
    socat -u /dev/null UNIX-CONNECT:host.sock 2>&1 | sed 's/.*: //'
"""


@pytest.mark.parametrize("base", ["workspace", "governed"])
@pytest.mark.parametrize(
    "process, least",
    [(0, 150), (1, 150), (3, 4), (6, 10), (7, 4)],
    ids=["supervisor", "init", "reader", "network", "mount-watch"],
)
def test_the_command_gets_the_whole_plan_or_does_not_run(repo, base, process, least, pytestconfig):
    repo.write(".env", "made-up")
    repo.write(".envrc")
    # It doesn't listen, so one that can be reached answers at once too, with another error.
    repo.cleanup.enter_context(socket.socket(socket.AF_UNIX)).bind(str(repo.path("host.sock")))
    repo.sh("git config core.hooksPath hooks; mkdir hooks")
    for name in ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts"):
        repo.write(f"ns-{name}", os.readlink(f"/proc/self/ns/{name}"))
    log = repo.root / "injected"

    def launch(number):
        log.unlink(missing_ok=True)
        flags = ["-p", base, "--memory", "1G", "--allow", "allowed.test", "--hide", ".env"]
        tool = os.environ["HUTCH_TOOLS"] + "/fail-call"
        return repo.call([tool, process, number, log, HUTCH, "run", *flags, "/bin/sh", "-c", OBSERVER], check=None)

    expected = launch(-1).stdout
    assert "NoNewPrivs:\t1" in expected and "shared" not in expected
    before, status, faults = set(processes()), repo.sh("git status --short"), []
    for number in itertools.count(step=pytestconfig.getoption("--fault-step") if process == 0 else 1):
        result = launch(number)
        if not log.exists():
            break
        named = result.returncode in (125, 137) and "hutch: cannot " in result.stderr
        # The C library's own start-up comes before any of hutch, and a killed command says nothing more.
        in_start_up = process == 0 and number < 10 and result.returncode != 0 and not result.stdout
        if result.stdout != expected and not in_start_up and not (named and expected.startswith(result.stdout)):
            lost = set(expected.splitlines()) ^ set(result.stdout.splitlines() or expected.splitlines())
            faults.append((number, log.read_text(), result.returncode, result.stderr[-150:], lost))
        wait_until(lambda: set(processes()) <= before)
        if left := list(repo.runtime.iterdir()):
            assert "hutch: " in result.stderr and repo.hutch("gc") and not list(repo.runtime.iterdir()), (
                number,
                log.read_text(),
                left,
            )
    assert not faults, "\n".join(map(str, faults))
    assert number > least and repo.sh("git status --short") == status
