"""The library, and many launches at once."""

import subprocess
import time

from common import (
    BWRAP,
    HUTCH,
    TOOLS,
    Command,
    bubblewrap,
    compare,
    medians,
    finish,
    milliseconds,
    start,
    version,
    workspace,
)


def rate(command: Command) -> float:
    def launch_all() -> None:
        for pid in [start(command) for _ in range(200)]:
            finish(pid)

    time.sleep(1)
    return 200_000 / milliseconds(launch_all)


if __name__ == "__main__":
    with workspace():
        rounds = [(rate([HUTCH, "run", "true"]), rate([*bubblewrap(), "true"])) for _ in range(7)]
        ours, theirs = medians(rounds)
        compare("200 launches at once", ours, version([BWRAP]), theirs, "a second")
        subprocess.run([TOOLS / "library-bench"], check=True)
