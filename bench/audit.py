"""The audit of every base beside find, with 600,000 entries under /opt, which every base inherits."""

import statistics
import subprocess
import sys
from pathlib import Path

from common import HUTCH, SOURCE, compare, fill, milliseconds, workspace

BASES = ["workspace", "governed", "strict", "restricted", "maintenance"]
FIND = ["find", "/opt", "-type", "s"]
# The machine's own large trees are covered, so that both sides read about the same entries.
COVERED = ["/usr/local", "/usr/share", "/usr/include", "/usr/src"]


def peak_of_audit() -> str:
    return subprocess.run(["time", "-f%M", HUTCH, "audit"], capture_output=True, text=True).stderr.split()[-1]


def measure() -> None:
    before = peak_of_audit()
    fill(Path("/opt"), 594_000)
    ways = {
        "audit": [[HUTCH, "audit"]],
        "one find": [FIND],
        "a find inside each": [[HUTCH, "run", "-p", base, *FIND] for base in BASES],
    }
    rounds = [{name: milliseconds(lambda: run(way)) for name, way in ways.items()} for _ in range(5)]
    times = {name: statistics.median(one[name] for one in rounds) for name in ways}
    for peer in list(ways)[1:]:
        compare("audit of five bases", times["audit"], peer, times[peer])
    print(f"peak memory: {before} kB without the tree, {peak_of_audit()} kB with it")


def run(commands: list[list[str]]) -> None:
    for command in commands:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["inside"]:
        measure()
    else:
        with workspace():
            tree = Path.home() / "tree"
            tree.mkdir()
            mounts = f"mount --bind {tree} /opt; " + "".join(f"mount -t tmpfs empty {path}; " for path in COVERED)
            drop = 'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
            private = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", mounts + drop, "sh"]
            subprocess.run([*private, sys.executable, SOURCE / "bench/audit.py", "inside"], check=True)
