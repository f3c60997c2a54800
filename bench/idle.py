"""Memory of idle sandboxes. Only root can read that of init, which is not dumpable."""

import os
import subprocess
import sys
import time
from pathlib import Path

from common import HUTCH, bubblewrap, compare, descendants, memory_kb, version, workspace

COUNT = 100


def kernel_kb() -> int:
    """The whole machine's, so it must be quiet."""
    sizes = {line.split(":")[0]: int(line.split()[1]) for line in Path("/proc/meminfo").read_text().splitlines()}
    return sum(sizes[name] for name in ("Slab", "PageTables", "Percpu", "VmallocUsed", "Shmem"))


def per_sandbox(command: list[str]) -> tuple[float, float]:
    time.sleep(3)
    before = kernel_kb()
    running = [
        subprocess.Popen([*command, "sleep", "1000"], user="hutch-test", group="hutch-test", stdin=subprocess.DEVNULL)
        for _ in range(COUNT)
    ]
    time.sleep(3)
    in_kernel = kernel_kb() - before
    pids = [pid for process in running for pid in descendants(process.pid)]
    own = [pid for pid in pids if not os.readlink(f"/proc/{pid}/exe").endswith("/sleep")]
    assert len(pids) - len(own) == COUNT
    total = sum(map(memory_kb, own))
    for process in running:
        process.terminate()
        process.wait()
    return total / COUNT, in_kernel / COUNT


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("skipped: this one needs root")
    with workspace():
        folders = [os.environ["HOME"], os.environ["XDG_RUNTIME_DIR"]]
        subprocess.run(["chown", "-R", "hutch-test:", *folders], check=True)
        ours, theirs = per_sandbox([HUTCH, "run"]), per_sandbox(bubblewrap())
        for title, one, other in zip(("PSS", "kernel memory", "both"), (*ours, sum(ours)), (*theirs, sum(theirs))):
            compare(f"each idle sandbox, {title}", one, version(["bwrap"]), other, "kB")
