"""What this machine's kernel offers. A test that asked hutch would be skipped just when hutch failed to find it."""

import ctypes
import os
from pathlib import Path

import pytest

# landlock_create_ruleset(NULL, 0, LANDLOCK_CREATE_RULESET_VERSION), which is -1 without Landlock.
LANDLOCK_ABI = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (444, 0, 0, 1)))

# A user namespace with one id can't map subordinate ones.
HAS_IDS = Path("/proc/self/uid_map").read_text().split()[2] != "1"
needs_ids = pytest.mark.skipif(not HAS_IDS, reason="subordinate ids can't be mapped here; run the tests as root")


def has_delegated_cgroup(controller):
    """Whether the caller may make a group with that controller, below its own or one above it."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        if line.startswith("0::"):
            own = Path(line[3:])
            for top in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"):
                for group in (Path(f"{top}{path}") for path in (own, *own.parents)):
                    if os.access(group / "cgroup.procs", os.W_OK) and (group / "cgroup.subtree_control").exists():
                        if controller in (group / "cgroup.subtree_control").read_text().split():
                            return True
    return False
