"""What only the guests of scripts/test-kernels can show."""

import os
from pathlib import Path

from harness import wait_until

GROUPS = Path("/sys/fs/cgroup/delegated")


def test_memory_is_limited_in_total_and_the_report_names_the_limit(host):
    assert host.plan("--memory", "64M")["limits"]["cgroup"] == str(GROUPS)
    fill = "exec head -c 100M /dev/zero > /tmp/big"
    assert host.report(fill, "--memory", "256M")[0]["limit"] is None
    report, _ = host.report(fill, "--memory", "64M", check=None)
    assert (report["limit"], report["signal"], report["teardown"]["verified"]) == ("memory", 9, True)
    assert not list(GROUPS.glob("hutch-*"))


def test_the_report_names_the_process_limit(host):
    assert host.report("for i in $(seq 30); do sleep 100 & done", "--pids", "10", check=2)[0]["limit"] == "pids"


def test_gc_removes_the_cgroup_of_a_killed_run(host):
    run = host.start("sleep 1000", "--pids", "10")
    (group,) = GROUPS.glob("hutch-*")
    run.kill()
    wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
    host.hutch("gc")
    assert not group.exists()


def test_the_mount_table_is_copied_only_where_the_kernel_must(host):
    trace = host.root / "trace"
    host.prefix = ["strace", "-f", "-o", trace, "-e", "trace=clone,unshare,setns"]
    assert host.out("echo ran") == "ran"
    copied = [line for line in trace.read_text().splitlines() if "CLONE_NEWNS" in line and "setns" not in line]
    assert bool(copied) == (int(os.uname().release.split(".")[0]) < 7)
