"""A draft's launch beside a plain one, and diff and apply in a small project beside a large one."""

import os
import subprocess
from pathlib import Path

from common import HUTCH, compare, medians, fill, finish, milliseconds, race, start, workspace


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
        times = race({"draft": [HUTCH, "run", "--draft", "true"], "plain": [HUTCH, "run", "true"]}, 200)
        compare("a draft of 100,000 files, launch and teardown", times["draft"], "a plain run", times["plain"])
        for verb, empty, large, many in zip(("diff", "apply"), small, review(10), review(1000)):
            compare(f"{verb} of 10 changes in 100,000 files", large, "in an empty project", empty)
            print(f"{verb} of 1,000 changes: {many:.0f} ms")
