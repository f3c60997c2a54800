"""Three `git status` in a new draft and in a live one beside the host's, a draft's disk space, diff, apply and fork."""

import os
import subprocess
from pathlib import Path

from checkout import FILES, STATUS, check_out
from common import HUTCH, compare, finish, medians, milliseconds, race, start, workspace

THREE = ["sh", "-c", "git status; git status; git status"]


def draft(name: str, script: str = "touch new") -> None:
    subprocess.run([HUTCH, "run", "-q", "--draft", "--name", name, "sh", "-c", script], check=True)


def kilobytes_kept() -> int:
    state = Path(os.environ.get("XDG_STATE_HOME", Path.home() / ".local/state"))
    return int(subprocess.run(["du", "-sk", state], capture_output=True, check=False).stdout.split()[0])


def time_git_status() -> None:
    finish(start([HUTCH, "run", "--detach", "--draft", "--name", "live", "sleep", "infinity"]))
    new = [HUTCH, "run", "-q", "--draft", "--"]
    commands = {"host": THREE, "new": [*new, *THREE], "live": [HUTCH, "exec", "live", "--", *THREE]}
    times = race({**commands, "one": [*new, *STATUS], "none": [*new, "true"]}, 21)
    subprocess.run([HUTCH, "stop", "live"], check=True)
    compare("three git status in a new draft, launch included", times["new"], "the host", times["host"])
    compare("three git status in a live draft, through exec", times["live"], "the host", times["host"])
    parts = {
        "the launch and the end, with the checkpoint": times["none"],
        "the first git status, with the overlay's lookups and their teardown": times["one"] - times["none"],
        "each further one": (times["new"] - times["one"]) / 2,
    }
    for title, part in parts.items():
        compare(f"  of a new draft, {title}", part, "one git status", times["host"] / 3)


def time_review(changes: int) -> None:
    samples = []
    for number in range(5):
        draft("d", f"mkdir -p edits; for i in $(seq {changes}); do echo {number} >> edits/$i; done")
        requests = (["diff", "d"], ["fork", "d", "e"], ["apply", "d"])
        samples.append([milliseconds(lambda: finish(start([HUTCH, *words]))) for words in requests])
        for name in "de":
            subprocess.run([HUTCH, "discard", name], check=True)
    diff, fork, apply = medians(samples)
    print(f"a draft with {changes:,} changes: diff {diff:.0f} ms, fork {fork:.0f} ms, apply {apply:.0f} ms", flush=True)


if __name__ == "__main__":
    with workspace() as top:
        check_out(top)
        print(f"the first draft of {FILES:,} files: {milliseconds(lambda: draft('first')) / 1000:.1f} s", flush=True)
        before = kilobytes_kept()
        draft("further")
        print(f"a further draft takes {kilobytes_kept() - before} kB of disk", flush=True)
        os.sync()
        time_git_status()
        time_review(10)
        time_review(1000)
