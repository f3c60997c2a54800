"""Init starts before there is a plan. Nothing may show that it did."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness import HUTCH, children, processes, wait_until, with_mounts

OBSERVER = """
    grep -E '^(Uid|Gid|Groups|Umask|Cap|NoNewPrivs|Seccomp|Cpus_allowed:)' /proc/self/status /proc/1/status
    cut -d' ' -f4-6 /proc/self/mountinfo; cat /proc/self/uid_map /proc/self/gid_map /proc/self/limits /proc/self/cgroup
    ip -brief address; uname -n; env; ls /proc/self/fd
"""


@pytest.mark.parametrize("flags", [[], ["-p", "governed", "--nested"], ["--allow", "allowed.test", "--pids", "99"]])
def test_the_sandbox_is_the_same_as_with_an_init_that_starts_late(repo, flags):
    script = f"({OBSERVER}) > new; mv new seen"
    repo.run(script, "--name", "same", *flags)
    early = repo.path("seen").read_text()
    repo.path("seen").unlink()
    repo.run(script, "--name", "same", "--detach", *flags)
    wait_until(repo.path("seen").exists)
    assert "NoNewPrivs:\t1" in early and early == repo.path("seen").read_text()


def test_a_mount_that_appears_during_planning_is_in_the_view(host):
    os.mkfifo(host.root / "go")
    host.path("late").mkdir()
    mount = "mount -t tmpfs late late && echo seen > late/file"
    host.prefix = with_mounts(f"(read x < {host.root}/go; {mount}; touch mounted) &")
    trace = host.root / "trace"
    pause = ["strace", "-o", trace, "-e", "inject=sched_setaffinity:signal=STOP:when=1"]
    run = host.spawn([*pause, HUTCH, "run", "cat", "late/file"])

    def paused_supervisor():
        """Once its init has made the namespaces, and waits for the plan."""
        for pid in children(run.pid):
            # strace starts some children of its own, which end at once.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for init in children(pid):
                    if "CapBnd:\t0000000000000000" in Path(f"/proc/{init}/status").read_text():
                        return "stopped by SIGSTOP" in trace.read_text() and pid

    supervisor = wait_until(paused_supervisor)
    (host.root / "go").write_text("\n")
    wait_until(host.path("mounted").exists)
    os.kill(supervisor, signal.SIGCONT)
    assert run.communicate()[0] == "seen\n"


def test_a_refused_plan_leaves_no_process(host):
    before = set(processes())
    assert "missing" in host.refusal("--ro", "missing")
    assert set(processes()) <= before
