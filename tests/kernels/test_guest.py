"""What only the guests of scripts/test-kernels can show."""

import re
from pathlib import Path

from harness import wait_until

GROUPS = Path("/sys/fs/cgroup/delegated")
IS_NEWEST_GUEST = "hutch.guest=trixie-backports" in Path("/proc/cmdline").read_text().split()
OPEN_TREE_NAMESPACE = 0x2
CLONE_NEWNS = 0x20000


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


def succeeded(call, flag, trace):
    """The flags are the first hexadecimal argument of each of these calls, apart from a clone's stack."""
    found = re.findall(rf"^{call}\(.*?(?<!stack=)(0x\w+).* = \d+$", trace, re.M)
    return any(int(flags, 16) & flag for flags in found)


def test_the_mount_table_is_copied_only_where_the_kernel_must(host):
    calls = "trace=clone,unshare,setns,open_tree,pivot_root"
    host.prefix = ["strace", "-ff", "-X", "raw", "-o", host.root / "trace", "-e", calls]
    assert host.out("echo ran") == "ran"
    traces = [path.read_text() for path in host.root.glob("trace.*")]
    # Only init changes its root. The watch copies the sandbox's table, which is no copy of the host's.
    (init,) = [trace for trace in traces if "pivot_root(" in trace]
    copied = succeeded("clone", CLONE_NEWNS, "".join(traces)) or succeeded("unshare", CLONE_NEWNS, init)
    sparse = succeeded("open_tree", OPEN_TREE_NAMESPACE, init) and succeeded("setns", CLONE_NEWNS, init)
    # The newest guest is there to take this path, so a kernel that lacks it fails the test.
    assert (sparse, copied) == (IS_NEWEST_GUEST, not IS_NEWEST_GUEST), "".join(traces)
