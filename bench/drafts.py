"""A draft's launch beside `git status`, its disk space, and diff and apply in a small project beside a large one."""

import os
import subprocess
from pathlib import Path

from common import HUTCH, compare, medians, fill, finish, milliseconds, race, start, workspace


def draft(name: str) -> None:
    subprocess.run([HUTCH, "run", "-q", "--draft", "--name", name, "touch", "new"], check=True)


def kilobytes_kept() -> int:
    state = Path(os.environ.get("XDG_STATE_HOME", Path.home() / ".local/state"))
    return int(subprocess.run(["du", "-sk", state], capture_output=True, check=False).stdout.split()[0])


def review(changes: int) -> list[float]:
    """Median milliseconds of diff, and of apply."""
    samples = []
    for number in range(7):
        script = f"mkdir -p edits; for i in $(seq {changes}); do echo {number} >> edits/$i; done"
        subprocess.run([HUTCH, "run", "--quiet", "--draft", "--name", "d", "sh", "-c", script], check=True)
        samples.append([milliseconds(lambda: finish(start([HUTCH, verb, "d"]))) for verb in ("diff", "apply")])
        subprocess.run([HUTCH, "discard", "d"], check=True)
    return medians(samples)


if __name__ == "__main__":
    with workspace():
        small = review(10)
        fill(Path.cwd(), 100_000)
        os.sync()
        subprocess.run("git add -A; git -c gc.auto=0 commit -qm all; git gc -q; sleep 1; git status -s", shell=True)
        print(f"the first draft of 100,000 files: {milliseconds(lambda: draft('first')) / 1000:.1f} s")
        times = race({"draft": [HUTCH, "run", "-q", "--draft", "true"], "git": ["git", "status"]}, 15)
        compare("a further draft, launch and teardown", times["draft"], "git status", times["git"])
        before = kilobytes_kept()
        draft("further")
        print(f"a further draft takes {kilobytes_kept() - before} kB of disk")
        for verb, empty, large, many in zip(("diff", "apply"), small, review(10), review(1000)):
            compare(f"{verb} of 10 changes in 100,000 files", large, "in an empty project", empty)
            print(f"{verb} of 1,000 changes: {many:.0f} ms")
