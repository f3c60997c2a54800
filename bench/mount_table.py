"""A launch with 24,000 unrelated mounts beside one with none. It needs OPEN_TREE_NAMESPACE to stay level."""

import os
import subprocess
import sys

from common import HUTCH, SOURCE, compare, medians, race, workspace

if __name__ == "__main__":
    if sys.argv[1:] == ["timer"]:
        while sys.stdin.readline():
            print(race({"run": [HUTCH, "run", "true"]}, 1, pause=0.2)["run"], flush=True)
        sys.exit()
    with workspace():
        pipe = subprocess.PIPE
        timers = [
            subprocess.Popen(
                [SOURCE / "scripts/pad-mounts", count, "/mnt", sys.executable, __file__, "timer"],
                stdin=pipe,
                stdout=pipe,
            )
            for count in ("24000", "0")
        ]

        def ask(timer: "subprocess.Popen[bytes]") -> float:
            assert timer.stdin is not None and timer.stdout is not None
            os.write(timer.stdin.fileno(), b"\n")
            return float(timer.stdout.readline())

        padded, clean = medians([[ask(timer) for timer in timers] for _ in range(41)])
        compare(f"24,000 mounts on Linux {os.uname().release}", padded, "none", clean)
