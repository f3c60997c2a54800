"""Launch time beside bubblewrap: on a clean host, in a large repository, and with many mounts."""

import subprocess
import sys
from pathlib import Path

from common import BWRAP, HUTCH, PREFIX, SOURCE, bubblewrap, compare, fill, race, version, workspace

PEER = version([BWRAP])
DROP_IN = str(PREFIX / "bin/hutch-bwrap")


def beside_bubblewrap(title: str, rounds: int) -> None:
    times = race({"hutch": [HUTCH, "run", "true"], "peer": [*bubblewrap(), "true"]}, rounds)
    compare(f"workspace, {title}", times["hutch"], PEER, times["peer"])


def clean() -> None:
    beside_bubblewrap("clean host", 300)
    times = race({"plain": [HUTCH, "run", "true"], "allow": [HUTCH, "run", "--allow", "a.example", "true"]}, 200)
    compare("with an unused --allow", times["allow"], "without", times["plain"])
    times = race({"ours": [*bubblewrap(DROP_IN), "true"], "peer": [*bubblewrap(), "true"]}, 300)
    compare("hutch-bwrap, clean host", times["ours"], PEER, times["peer"])


def large_repository() -> None:
    fill(Path.cwd(), 100_000)
    subprocess.run("git add -A && git -c gc.auto=0 commit -qm files && sync", shell=True, check=True)
    beside_bubblewrap("100,000 files", 200)


def padded() -> None:
    title = f"{len(Path('/proc/self/mounts').read_text().splitlines())} mounts"
    beside_bubblewrap(title, 15)
    plain = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    times = race(
        {"hutch": [HUTCH, "run", "-p", "governed", "true"], "drop-in": [DROP_IN, *plain], "peer": [BWRAP, *plain]},
        7,
        pause=0.1,
    )
    compare(f"governed, {title}", times["hutch"], PEER + " --ro-bind / /", times["peer"])
    compare(f"hutch-bwrap --ro-bind / /, {title}", times["drop-in"], PEER, times["peer"])


if __name__ == "__main__":
    with workspace():
        if sys.argv[1:] == ["padded"]:
            padded()
        else:
            clean()
            subprocess.run(
                [SOURCE / "scripts/pad-mounts", "8000", "/mnt", sys.executable, __file__, "padded"], check=True
            )
            large_repository()
